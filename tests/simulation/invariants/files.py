from orchestra.queries.channels.attachments import chunk_of
from orchestra.store.tables import Attachment
from simulation.invariants.promise import Invariant


class FilesArriveOnce(Invariant):
    """An acknowledged message is never lost or doubled, and nor is a file that a turn has attached."""

    number = 1

    def on(self, event, commit):
        if event.kind != "agent.turn_complete":
            return
        turn, db = self.record.turns[event.turn_id], self.store.reader()
        messages = (each.message for each in commit.find("message.posted"))
        files = [file for it in messages if it.turn_id == turn.id and not it.recipients for file in it.attachments]
        names = [file.name for file in files]
        waiting = db.find(Attachment, turn_id=turn.id, message_id=None)
        self.require(not any(file.channel_id for file in waiting), f"turn {turn.id} has ended, and still holds a file")
        if event.outcome in ("failed", "aborted"):
            self.require(not files, f"turn {turn.id} is {event.outcome}, and posted {names}")
            if turn.files:
                self.chance.reach("a turn with files is stopped or fails")
            return
        self.require(len(names) == len(set(names)), f"turn {turn.id} posted a file twice: {names}")
        self.require(turn.files <= set(names), f"turn {turn.id} attached {sorted(turn.files)}, and posted {names}")
        for file in files:
            lines = set(chunk_of(db, file.id, 0).decode().splitlines())
            self.require(lines == {file.name}, f"{file.name} has lost its bytes")
            if turn.attempt > 1:
                self.chance.reach("a replay posts a file")
            if db.one(Attachment, id=file.id).copy_of:
                self.chance.reach("a file is passed on")
