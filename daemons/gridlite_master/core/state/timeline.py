"""What is promised for the future, and so how long a job that starts now may run.

A `Booking` holds resources from one time to another, for an advance reservation. A `Closure` takes
a whole host out of use, and a calendar closes a queue. A backfill `Plan` is placed around all
three, and then binds other jobs as a booking does: both are a `FutureUse`.

A job of a reservation is debited twice: as any job is, and under `reserved_key`. What a booking
still keeps from others is its amount less that second debit.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple, Protocol

from gridlite.model.calendars import Calendar
from gridlite_master.core.state.hosts import QueueInstance
from gridlite_master.core.state.jobs import ResourceKey, Run

# Calendars are not read past the year 9000, near the end of what Python's dates hold.
_LAST_MOMENT = 7030 * 365 * 86400


class Debits(Protocol):
    def get(self, resource_key: ResourceKey, default: float, /) -> float: ...


class FutureUse(Protocol):
    def seconds_left(self, now: float) -> float:
        """For how long another job may use its room."""

    def leaves_time_for(self, seconds: float, now: float) -> bool: ...


@dataclass(slots=True, eq=False)
class Booking:
    id: int
    start: float
    end: float
    # Other jobs must have ended by then, which is a little before `start`.
    clear_by: float
    debits: Mapping[ResourceKey, float]
    # By the name of a queue instance.
    slots: Mapping[str, int]
    hosts: tuple[str, ...]
    is_active: bool

    def seconds_left(self, now: float) -> float:
        return self.clear_by - now

    def leaves_time_for(self, seconds: float, now: float) -> bool:
        return now + seconds <= self.clear_by


class Closure(NamedTuple):
    start: float
    end: float
    # The id of the maintenance; 0 for a calendar.
    maintenance: int = 0
    # For a host that lasts only so long: its end, and until when it takes jobs with no time limit.
    host_ends_at: float = 0
    unlimited_until: float = -math.inf


def host_closure(joined_at: float, ends_at: float, margin: float) -> Closure:
    """Most jobs have no time limit, so those may start in the first half of the host's life.

    A job is given `margin` to be gone, or on a host with a short life, a tenth of that life.
    """
    life = ends_at - joined_at
    start = ends_at + max(0, margin - life / 10)
    return Closure(start, math.inf, 0, ends_at, joined_at + life / 2)


def reserved_key(reservation: int, resource_key: ResourceKey) -> ResourceKey:
    return "ar", str(reservation), *resource_key


class _Track:
    """The bookings of one resource, and how much of it will be in use when each begins."""

    def __init__(self, resource_key: ResourceKey, bookings: list[Booking]) -> None:
        self.bookings = bookings
        self.active = [
            (reserved_key(each.id, resource_key), each.debits[resource_key])
            for each in bookings
            if each.is_active
        ]
        future = sorted((each for each in bookings if not each.is_active), key=_start_of)
        self.starts = [each.start for each in future]
        self.clear_by = [each.clear_by for each in future]
        steps = [0.0] * (len(future) + 1)
        for each in bookings:
            first = 0 if each.is_active else bisect_left(self.starts, each.start)
            steps[first] += each.debits[resource_key]
            steps[bisect_left(self.starts, each.end)] -= each.debits[resource_key]
        # At each of `starts`, what all bookings hold.
        self.booked = list(accumulate(steps[:-1]))
        # By how many of `starts` they outlast, what runs hold outside of any booking.
        self._outlasting = [0.0] * (len(future) + 1)
        self._peaks: list[float] | None = None

    def count(self, ends_at: float, amount: float) -> None:
        if outlasted := bisect_left(self.clear_by, ends_at):
            self._outlasting[outlasted] += amount
            self._peaks = None

    def levels(self) -> list[float]:
        """At each of `starts`, what bookings and runs will hold together."""
        held = reversed(list(accumulate(self._outlasting[:0:-1])))
        return [round(a + b, 9) for a, b in zip(self.booked, held, strict=True)]

    def peak(self, ends_at: float) -> float:
        """The highest of the levels that a job with this end would meet."""
        if not (met := bisect_left(self.clear_by, ends_at)):
            return 0
        if self._peaks is None:
            self._peaks = list(accumulate(self.levels(), max))
        return self._peaks[met - 1]


class Timeline:
    def __init__(self, runs_holding: Callable[[ResourceKey], Iterable[Run]]) -> None:
        """`runs_holding` may give other runs too."""
        self._runs_holding = runs_holding
        # The seconds that a job is given to be gone, once its time is up.
        self.margin = 0.0
        self.bookings: dict[int, Booking] = {}
        self.bookings_on: dict[str, list[Booking]] = {}
        self.tracks: dict[ResourceKey, _Track] = {}
        # By host, earliest first.
        self.closures: dict[str, list[Closure]] = {}
        # By host, the maintenance that is going on there.
        self.closed_hosts: dict[str, int] = {}
        # Those that queues have, if the scheduler looks ahead in them.
        self.calendars: Mapping[str, Calendar] = {}
        # By calendar, a moment and the first closure that ends after it.
        self._calendar_closures: dict[str, tuple[float, Closure]] = {}

    def reset(self, margin: float) -> None:
        """Forgets the bookings, whose debits depend on the configuration."""
        self.margin, self._calendar_closures = margin, {}
        self.bookings, self.bookings_on, self.tracks = {}, {}, {}

    def change(self, added: Iterable[Booking] = (), removed: Iterable[Booking] = ()) -> None:
        by_key: dict[ResourceKey, list[Booking]] = {}

        def bookings_of(resource_key: ResourceKey) -> list[Booking]:
            track = self.tracks.get(resource_key)
            return by_key.setdefault(resource_key, track.bookings if track else [])

        for booking in removed:
            del self.bookings[booking.id]
            for resource_key in booking.debits:
                bookings_of(resource_key).remove(booking)
            for host in booking.hosts:
                self.bookings_on[host].remove(booking)
                if not self.bookings_on[host]:
                    del self.bookings_on[host]
        for booking in added:
            self.bookings[booking.id] = booking
            for resource_key in booking.debits:
                bookings_of(resource_key).append(booking)
            for host in booking.hosts:
                self.bookings_on.setdefault(host, []).append(booking)
        for resource_key, bookings in by_key.items():
            self._lay_track(resource_key, bookings)

    def count_runs_again(self) -> None:
        """For when their ends have changed."""
        for resource_key, track in list(self.tracks.items()):
            self._lay_track(resource_key, track.bookings)

    def _lay_track(self, resource_key: ResourceKey, bookings: list[Booking]) -> None:
        if not bookings:
            del self.tracks[resource_key]
            return
        track = self.tracks[resource_key] = _Track(resource_key, bookings)
        for run in self._outside_runs(resource_key) if track.starts else ():
            track.count(run.ends_at, run.debits[resource_key])

    def count_run(self, run: Run, sign: int) -> None:
        """With 1 when it is debited, and with -1 when it is released."""
        for resource_key, amount in run.debits.items():
            if (track := self.tracks.get(resource_key)) and self._is_outside(run, resource_key):
                track.count(run.ends_at, sign * amount)

    def _is_outside(self, run: Run, resource_key: ResourceKey) -> bool:
        own = self.bookings.get(run.record.category_key.reservation)
        return own is None or resource_key not in own.debits

    def _outside_runs(self, resource_key: ResourceKey) -> list[Run]:
        runs = self._runs_holding(resource_key)
        return [r for r in runs if resource_key in r.debits and self._is_outside(r, resource_key)]

    def most_booked(self, resource_key: ResourceKey, start: float, end: float) -> float:
        """The most that bookings hold at once between these times."""
        if (track := self.tracks.get(resource_key)) is None:
            return 0
        within = slice(bisect_left(track.starts, start), bisect_left(track.starts, end))
        return round(max([self._booked_at(resource_key, start), *track.booked[within]]), 9)

    def most_taken(self, resource_key: ResourceKey, start: float, end: float, now: float) -> float:
        """The same, with the runs that may last until then."""
        most = self._booked_at(resource_key, start) + sum(
            run.debits[resource_key]
            for run in self._outside_runs(resource_key)
            if start <= now or max(now, run.ends_at) + self.margin > start
        )
        if track := self.tracks.get(resource_key):
            within = slice(bisect_left(track.starts, start), bisect_left(track.starts, end))
            most = max([most, *track.levels()[within]])
        return most

    def _booked_at(self, resource_key: ResourceKey, moment: float) -> float:
        bookings = track.bookings if (track := self.tracks.get(resource_key)) else []
        return sum(
            each.debits[resource_key]
            for each in bookings
            if (each.is_active or each.start <= moment) and moment < each.end
        )

    def hosts_needed_by(self, moment: float) -> set[str]:
        """Those on which a job that ends then would meet a booking or a closure."""
        booked = {
            h for each in self.bookings.values() if each.clear_by < moment for h in each.hosts
        }
        return booked | {host for host, each in self.closures.items() if each[0].start < moment}

    def ends_after(self, moment: float, instances: Iterable[QueueInstance]) -> list[float]:
        """The times at which room comes back to these instances, in order."""
        ends = {
            each.end
            for key, track in self.tracks.items()
            if key[0] == "global"
            for each in track.bookings
        }
        for instance in instances:
            ends.update(each.end for each in self.bookings_on.get(instance.host.name, ()))
            ends.update(each.end for each in self.closures.get(instance.host.name, ()))
            if (calendar := instance.settings.calendar) in self.calendars:
                ends.add(self.calendar_closure(calendar, moment).end)
        return sorted(end for end in ends if moment < end < math.inf)

    def reserved_slots(self, instance: QueueInstance) -> int:
        track = self.tracks.get(instance.slots_key)
        return int(sum(amount for _, amount in track.active)) if track else 0

    @property
    def has_closures(self) -> bool:
        return bool(self.closures or self.calendars)

    def next_closure(
        self, instance: QueueInstance, moment: float, has_time_limit: bool
    ) -> Closure | None:
        """The first that ends after `moment`.

        A calendar does not bind a job with no time limit, or a night queue would never run one.
        """
        first = None
        for closure in self.closures.get(instance.host.name, ()):
            if closure.end > moment:
                first = closure
                break
        if has_time_limit and instance.settings.calendar in self.calendars:
            by_calendar = self.calendar_closure(instance.settings.calendar, moment)
            if by_calendar.start < (first.start if first else math.inf):
                return by_calendar
        return first

    def calendar_closure(self, name: str, moment: float) -> Closure:
        """One that has begun starts at `moment` or before. One that never comes is at infinity."""
        since, closure = self._calendar_closures.get(name, (math.inf, Closure(0, 0)))
        if not since <= moment < closure.end:
            calendar = self.calendars[name]
            start = moment if _is_closed(calendar, moment) else _next_change(calendar, moment)
            closure = Closure(start, _next_change(calendar, start))
            self._calendar_closures[name] = moment, closure
        return closure


def _start_of(booking: Booking) -> float:
    return booking.start


def _is_closed(calendar: Calendar, moment: float) -> bool:
    return moment < _LAST_MOMENT and calendar.state_at(datetime.fromtimestamp(moment)) != "on"


def _next_change(calendar: Calendar, moment: float) -> float:
    change = calendar.next_change(datetime.fromtimestamp(moment)) if moment < _LAST_MOMENT else None
    if change is None:
        return math.inf
    # Where summer time ends, an hour comes twice.
    return change.timestamp() if change.timestamp() > moment else change.replace(fold=1).timestamp()


class DebitsWithBookings:
    """What is in use, plus what must stay free for the bookings that a job would run into."""

    def __init__(
        self,
        timeline: Timeline,
        debited: Debits,
        ends_at: float,
        own: Booking | None = None,
    ) -> None:
        """`own` is the booking that the job runs in. Nobody else has a claim to what that holds."""
        self._tracks = timeline.tracks
        self._debited = debited
        self._ends_at = ends_at
        self._own = own.debits if own else {}

    def get(self, resource_key: ResourceKey, default: float, /) -> float:
        taken = self._debited.get(resource_key, default)
        if (track := self._tracks.get(resource_key)) is None or resource_key in self._own:
            return taken
        for used_key, amount in track.active:
            taken += max(0, amount - self._debited.get(used_key, 0))
        return max(taken, track.peak(self._ends_at))


class Agenda:
    """What the master must look at, as reservations and maintenance come and go."""

    def __init__(self) -> None:
        # The next time at which one of them begins or ends, or a calendar opens.
        self.next_event = -math.inf
        # By reservation, the ids of its jobs.
        self.jobs: dict[int, dict[int, None]] = {}
        # The reservations that wait for their jobs to be gone.
        self.ending: set[int] = set()
        # The reservations that care for errors; and since when each has had one, by `uptime`.
        self.watched: set[int] = set()
        self.in_error: dict[int, float] = {}
        # By calendar, when it next opens.
        self.openings: dict[str, float] = {}
