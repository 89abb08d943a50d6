import re
from collections import Counter

from orchestra.text.edit_notices import EDITED, END_OF_EDITS
from simulation.invariants.promise import Invariant
from simulation.record import words_in


class EditsArriveOnce(Invariant):
    """An acknowledged message is never lost or doubled, and nor is an edit of one."""

    number = 1

    def __init__(self, *args):
        super().__init__(*args)
        # By turn and attempt: for each message that had been edited when it started, its old words and its new one.
        self._edited_before = {}

    def on(self, event, commit):
        if commit.action == "edit_message":
            self.require(event.kind == "message.edited", f"an edit caused {event.kind}")
        elif event.kind == "agent.turn_started":
            messages = self.record.messages
            self._edited_before[event.turn_id, event.attempt] = [
                (set(words_in(" ".join(texts))), new)
                for key, texts in self.record.earlier_texts.items()
                for new in words_in(messages[key].text)
            ]

    def attempt_began(self, attempt):
        wake, who = attempt.wake, f"@{attempt.agent} in #{attempt.channel}"
        prompts = [entry.content for entry in wake.history if entry.content.kind == "prompt"]
        notices = [each.text.partition(END_OF_EDITS)[0] for each in prompts if each.text.startswith(EDITED)]
        told = Counter(words_in(" ".join(notices)))
        self.require(all(count == 1 for count in told.values()), f"{who} was told of an edit twice")
        # A handover retells the results that the agent's earlier runner had already read.
        fresh = re.sub(r'<(automated-\w+) about="its result">.*?</\1>', "", prompts[-1].text, flags=re.S)
        for old, new in self._edited_before[wake.turn, wake.attempt]:
            text, has_read = self.record.words[new].text, bool(old & attempt.heard)
            self.require(old.isdisjoint(words_in(fresh)), f"{who} was given what {text} had replaced")
            # A turn that resumes after a hold is not yet the agent's next.
            self.require(not has_read or new in attempt.heard or prompts[-1].resumes, f"{who} was not told of {text}")
            if new in attempt.heard:
                self.chance.reach("an agent is told of an edit" if told[new] else "an agent reads only the edited text")
