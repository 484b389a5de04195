"""Counts since the master started."""

from bisect import bisect_left
from dataclasses import dataclass, field

WAIT_BOUNDS = (0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400)


@dataclass(slots=True)
class Statistics:
    submitted: int = 0
    ok: int = 0
    failed: int = 0
    # How many runs waited up to each of WAIT_BOUNDS, and longer; and for how long in all.
    waits: list[int] = field(default_factory=lambda: [0] * (len(WAIT_BOUNDS) + 1))
    waited: float = 0

    def note_wait(self, seconds: float) -> None:
        self.waits[bisect_left(WAIT_BOUNDS, seconds)] += 1
        self.waited += seconds
