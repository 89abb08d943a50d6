"""Watches the pull requests that channels publish, and wakes them with each piece of news once."""

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.forges.posts import agent_for, wake_with
from orchestra.actions.network import take_in_outside_text
from orchestra.protocol.forges import PullRequestNews
from orchestra.store.tables import Chain, PullRequestWatch, Turn
from orchestra.text.forge_news import PULL_REQUEST_INSTRUCTION, pull_request_post


def watch_pull_request(locked: LockedChannel, turn: Turn, project: str) -> None:
    """Starts the watch after a push, or renews it. The push may belong to a new pull request."""
    key, values = {"channel_id": locked.id, "project": project}, {"turn_id": turn.id, "active_at": locked.now}
    if watch := locked.db.first(PullRequestWatch, **key):
        locked.db.update(watch, **values, number=None)
    else:
        locked.db.insert(PullRequestWatch, **key, **values)


def take_news(ctx: ActionContext, asked: PullRequestWatch, news: PullRequestNews, forge: str) -> None:
    """Records a poll's answer. Does nothing if the watch has changed since `asked` was read: it is polled again."""
    with lock_channel(ctx, asked.channel_id) as locked:
        watch = locked.db.first(PullRequestWatch, channel_id=locked.id, project=asked.project)
        if watch != asked or locked.channel.status != "open" or asked.project not in locked.channel.projects:
            return
        if news.is_merged:
            locked.db.delete(PullRequestWatch, channel_id=locked.id, project=asked.project)
            locked.note(f"The pull request of {asked.project} was merged.")
            return
        if asked.number and not news.number:
            locked.note(f"Pull request #{asked.number} of {asked.project} was closed without a merge.")
        events = [event for event in news.events if event.key not in asked.seen]
        seen = [*asked.seen, *news.ignored, *(event.key for event in events)]
        locked.db.update(asked, number=news.number, seen=seen, active_at=locked.now if events else asked.active_at)
        if events:
            _tell(locked, asked, pull_request_post(asked.project, news, events), forge)


def _tell(locked: LockedChannel, watch: PullRequestWatch, text: str, forge: str) -> None:
    publisher = locked.db.one(Turn, id=watch.turn_id)
    opener = locked.db.one(Chain, id=publisher.chain_id).opener
    human = opener if opener in locked.members else locked.channel.owner
    agent = agent_for(locked, human, publisher.agent)
    message = locked.post("system", "system", text, source=forge, woke=[agent] if agent else [])
    take_in_outside_text(locked, "pull_request")
    if agent:
        who = "you" if agent == publisher.agent else publisher.agent
        wake_with(locked, agent, human, message, f"the pull request that {who} published", PULL_REQUEST_INSTRUCTION)
