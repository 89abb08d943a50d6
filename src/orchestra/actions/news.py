"""Hosts fetch what has come for an agent during its turn."""

from orchestra.actions import riding
from orchestra.actions.act import Act
from orchestra.actions.briefing import midway_prompt
from orchestra.actions.history import remember
from orchestra.actions.reports import reported_turn
from orchestra.feed.directory import is_coding_agent
from orchestra.protocol.history import Prompt
from orchestra.protocol.messages import Ack
from orchestra.protocol.work import NewsAnswer, NewsReport, NewsReturned
from orchestra.store.work import Input


def take_news(act: Act, host: str, report: NewsReport) -> NewsAnswer:
    with reported_turn(act, host, report) as reported:
        if reported is None or not reported.go_on:
            return NewsAnswer(go_on=False)
        room, turn, handover = reported.room, reported.turn, f"{report.generation}/{report.number}"
        if reported.is_repeat:
            taken = room.db.find(Input, turn_id=turn.id, handover=handover)
        else:
            turn, taken = riding.take_riders(room, turn, handover, steering=report.steering)
        if not taken:
            return NewsAnswer(go_on=True)
        prompt = midway_prompt(room, turn, taken)
        # A coding agent's calls are not in its history either, so a replay tells it again.
        if not reported.is_repeat and not is_coding_agent(room.db, turn.agent):
            remember(room, turn, Prompt(text=prompt.text), prompt.column)
        return NewsAnswer(go_on=True, text=prompt.text)


def return_news(act: Act, host: str, report: NewsReturned) -> Ack:
    with reported_turn(act, host, report) as reported:
        if reported and not reported.is_repeat:
            room, handover = reported.room, f"{report.generation}/{report.taken}"
            for each in room.db.find(Input, turn_id=reported.turn.id, handover=handover):
                each = room.db.update(each, turn_id=None, handover=None)
                # The stop could not see it.
                if not reported.go_on:
                    riding.ground(room, each)
        return Ack(go_on=bool(reported and reported.go_on))
