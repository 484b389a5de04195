"""What fair share knows of each user in each project."""

from dataclasses import dataclass
from typing import NamedTuple


class Tickets(NamedTuple):
    override: float = 0
    functional: float = 0
    share_tree: float = 0


@dataclass(slots=True, eq=False)
class Account:
    user: str
    project: str
    groups: tuple[str, ...] = ()
    # Its waiting lines, and the slots that it holds.
    lines: int = 0
    slots: int = 0
    # Decayed slot-seconds, as of `settled_at` on the clock of `Cluster.uptime`.
    usage: float = 0
    settled_at: float = 0
    # None while it has nothing to run.
    tickets: Tickets | None = None

    @property
    def key(self) -> str:
        return f"{self.project}/{self.user}"

    def settle(self, uptime: float, half_life: float) -> None:
        if elapsed := uptime - self.settled_at:
            self.usage = self.usage * 0.5 ** (elapsed / half_life) + self.slots * elapsed
            self.settled_at = uptime
