"""What the master remembers in order to tell a broken host from a broken job. None is spooled."""

from collections import OrderedDict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(slots=True)
class Streak:
    """Jobs of one series that have failed at once on one host, with no other result between."""

    # At this length its host is suspected.
    limit: int
    # By the master's clock: when the first of them was started, or the second try began, and when
    # the last ended.
    began_at: float
    ended_at: float = 0
    length: int = 0
    last_job: int = 0
    last_cause: str = ""
    is_second_try: bool = False


class Success(NamedTuple):
    host: str
    started_at: float
    submitted_at: float


@dataclass(slots=True, eq=False)
class Series:
    """Jobs of one user that should fare alike on any host, such as the tasks of an array."""

    key: Hashable
    user: str
    # It is all of the user's jobs, and one fails only if its host does not know the user.
    is_of_account: bool
    # By host.
    streaks: dict[str, Streak] = field(default_factory=dict)
    failures: dict[str, int] = field(default_factory=dict)
    # It has the hosts on which a job has got going, even if none has succeeded.
    successes: dict[str, int] = field(default_factory=dict)
    # Summed over those hosts.
    all_successes: int = 0
    all_failures: int = 0
    latest_successes: deque[Success] = field(default_factory=lambda: deque(maxlen=16))


@dataclass(slots=True)
class Exclusion:
    """Keeps one user's jobs off a host."""

    series: Series
    streak: Streak
    since: float
    # On the clock of `Cluster.uptime`.
    lapses_at: float
    # False while the host is only paused, until other hosts show whose fault it is.
    is_confirmed: bool = False
    # For how many ticks in a row no job of the series has been running on a sound host.
    idle_ticks: int = 0

    @property
    def reason(self) -> str:
        streak, user = self.streak, self.series.user
        if self.series.is_of_account:
            return f"the user {user} is unknown there"
        return (
            f"{streak.length} jobs of {user} in a row failed there at once; "
            f"the last was job {streak.last_job}: {streak.last_cause}"
        )


@dataclass(slots=True)
class HostFailures:
    # The one that was used last is last.
    series: OrderedDict[Hashable, Series] = field(default_factory=OrderedDict)
    # Those with a long streak. A dict, so that they are always gone through in the same order.
    suspected: dict[Series, None] = field(default_factory=dict)
    # By host, then by user.
    exclusions: dict[str, dict[str, Exclusion]] = field(default_factory=dict)
    # By host, the latest start of a job that succeeded there.
    worked_at: dict[str, float] = field(default_factory=dict)

    def forget(self, hosts: set[str]) -> None:
        """For hosts that are gone for good. The sums of a series still count them."""
        for name in hosts:
            self.worked_at.pop(name, None)
            self.exclusions.pop(name, None)
        for series in self.series.values():
            for by_host in series.streaks, series.failures, series.successes:
                for name in by_host.keys() & hosts:
                    del by_host[name]
            for success in [each for each in series.latest_successes if each.host in hosts]:
                series.latest_successes.remove(success)
