"""All that a seed decides, and the account of what came of it."""

import random
import re

# How often each fault strikes in a history that has it: by the frame, the commit, the read or the model's request.
FAULTS = {
    "a frame is delayed": 0.02,
    "a frame is repeated": 0.06,
    "a link breaks": 0.012,
    "a link goes silent": 0.004,
    "a read fails": 0.004,
    "a commit is slow": 0.04,
    "a commit fails": 0.02,
    "a commit's answer is lost": 0.03,
    "the server is killed as it commits": 0.012,
    "a node is killed before its notice, and stays down": 0.02,
    "a node freezes before its notice": 0.02,
    "a node loses the database before its notice": 0.01,
    "a notice is lost with its session": 0.03,
    "a human's answer is lost": 0.12,
    "a runner dies": 0.1,
    "a model fails": 0.1,
    "a model is unavailable": 0.1,
    "a provider limits the rate": 0.05,
    "a model hangs": 0.08,
    "a runner ignores a stop": 0.25,
}


class Chance(random.Random):
    """Each history has only some of the faults and deeds, since with all at once each would hide the others."""

    def __init__(self, seed, loop, show=None):
        super().__init__(seed)
        self._loop, self._show = loop, show
        self._rates = self.some(FAULTS)
        self.is_calm = False
        self.reached = set()

    def some(self, weights, always=()):
        return {
            name: weight * (1 if name in always else self.choice((0, 0, 1, 1, 2))) for name, weight in weights.items()
        }

    def weighted(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]

    def part_of(self, items):
        return self.sample(items, self.randint(1, len(items)))

    def about(self, seconds):
        return self.expovariate(1 / seconds)

    def strikes(self, fault):
        if self.is_calm or self.random() >= self._rates[fault]:
            return False
        self.reach(fault)
        return True

    def reach(self, state):
        self.reached.add(state)
        self.trace("*", state)

    def trace(self, *words):
        if self._show and not self._loop.failure:
            # Encrypted text differs in each run.
            self._show(re.sub(r"sealed_text='[^']*'", "sealed", " ".join([f"{self._loop.now:9.4f}", *map(str, words)])))
