"""Whether memory, descriptors and folders stay flat.

A process that is killed every few seconds cannot be seen to leak. So the soak spares the servers from `kill -9` in
one half and the hosts in the other, and reads each in the half that it lives through.
"""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

import psutil

from orchestra.host import generation_folders
from orchestra.host.jobs import journal

# How far a level may rise twice running. Pools and caches fill as they are needed, and libraries load late, once.
SLACK = {"MiB": 3, "descriptors": 3, "threads": 2, "processes": 3, "files": 4, "generation folders": 0}
_FEWEST_READINGS = 12


@dataclass(frozen=True)
class Trend:
    subject: str
    unit: str
    # The median of each quarter of the readings but the first, which is for warming up.
    levels: list[float]

    @property
    def is_flat(self):
        return any(after - before <= SLACK[self.unit] for before, after in pairwise(self.levels))

    def __str__(self):
        return f"{self.subject}: {', '.join(f'{level:.0f}' for level in self.levels)} {self.unit}"


class Gauges:
    def __init__(self):
        self._readings = defaultdict(list)

    def read_process(self, name, process):
        with suppress(psutil.NoSuchProcess):
            readings = {
                "MiB": process.memory_info().rss / 2**20,
                "descriptors": process.num_fds(),
                "threads": process.num_threads(),
            }
            for unit, value in readings.items():
                self.note(name, unit, value)

    def read_folder(self, folder):
        """Journals and generations' folders are kept up to a number, so only what is past that number counts."""
        files = surplus = 0
        for parent, folders, names in os.walk(folder):
            match Path(parent).relative_to(folder).parts:
                case [journal.ROOT]:
                    files += max(0, len(folders) - journal.KEEP_JOURNALS)
                    folders.clear()
                case [generation_folders.ROOT, _, _]:
                    surplus += max(0, sum(map(str.isdecimal, folders)) - generation_folders.KEEP_PER_AGENT)
                    folders.clear()
            files += len(folders) + len(names)
        self.note(f"{folder.name}/", "files", files)
        self.note(f"{folder.name}/ past its limit", "generation folders", surplus)

    def note(self, subject, unit, value):
        self._readings[subject, unit].append(value)

    def trends(self):
        return [
            Trend(*key, [median(values[len(values) * part // 4 : len(values) * (part + 1) // 4]) for part in (1, 2, 3)])
            for key, values in self._readings.items()
            if len(values) >= _FEWEST_READINGS
        ]
