"""How much each host of a pool has free, in order, so that "would this fit anywhere" is quick.

A pool is the queue instances that some shape of request may use, and is shared by all who have the
same. It counts only what belongs to a host and is the same for every user. It may overestimate.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from operator import le
from typing import NamedTuple

from gridlite.model.complexes import Complex
from gridlite.model.quotas import formula_variables
from gridlite_master.core.scheduler.backlog.groups import FIRST_AMOUNT, SECONDS, SLOTS, sign_of
from gridlite_master.core.scheduler.backlog.need_tree import Need
from gridlite_master.core.scheduler.matching.allocation_rule import AllocationRule
from gridlite_master.core.scheduler.matching.candidates import LoadCheck, Matcher
from gridlite_master.core.scheduler.matching.capacity import (
    Debits,
    MatchMode,
    TentativeAllocation,
    evaluate_capacity,
)
from gridlite_master.core.scheduler.matching.consumption import kind_of
from gridlite_master.core.state.backfill import DebitsWithReservations, Plan
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.hosts import Host, QueueInstance
from gridlite_master.core.state.jobs import ResourceKey
from gridlite_master.core.state.timeline import Booking, DebitsWithBookings, FutureUse

# What counts as taken: nothing, what runs hold, also what advance reservations have booked, or
# also what backfill reservations keep.
NOTHING_TAKEN, RUNS, RUNS_AND_BOOKINGS, RUNS_AND_RESERVATIONS = range(4)
# More than the matcher's own allowance for rounding.
ROUNDING = 1 + 1e-8
_MAX_ANSWERS = 4096

# The most of each part of a `Need` that is free.
Room = tuple[float, ...]


class _Limit(NamedTuple):
    """A consumable of a host or a queue instance."""

    # Its place in a `Need`; or if it is none of those, how much each slot takes.
    part: int
    per_slot: float
    resource_key: ResourceKey
    capacity: float
    formula: str


class _Offer(NamedTuple):
    """What the configuration gives a queue instance."""

    instance: QueueInstance
    ceilings: Room
    limits: list[_Limit]
    # The part of a `Need`, a load value's name, its sign, whether it must be there, and where.
    loads: list[tuple[int, str, int, bool, tuple[Host, ...]]]
    # Those of the requests that are no amounts.
    load_checks: list[LoadCheck]
    must_be_idle: list[ResourceKey]


class HostPool:
    def __init__(
        self,
        cluster: Cluster,
        matcher: Matcher,
        amounts: Sequence[Complex],
        instances: dict[str, list[QueueInstance]],
        taken: int,
    ) -> None:
        """`matcher` is that of any job of the shape, and `instances` are by host."""
        self._cluster = cluster
        self._matcher = matcher
        self._amounts = amounts
        self.instances = instances
        self._taken = taken
        self.counts_runs = taken != NOTHING_TAKEN
        self._scopes = matcher.scopes or (matcher,)
        self.has_consumables = any(len(scope.amounts) > 1 for scope in self._scopes)
        self._allocation = TentativeAllocation(cluster, matcher, MatchMode.CURRENT)
        key = matcher.category_key
        rule = AllocationRule.of(key, cluster.config.pes[matcher.pe]) if matcher.pe else None
        # The fewest slots that a job takes on a host, if it may span hosts.
        self._unit = 0 if not rule or rule.is_one_host else 1 if rule.master else rule.unit
        self._parts = {each.name: at for at, each in enumerate(amounts, FIRST_AMOUNT)}
        self._consumed = [SLOTS, *(self._parts[a.name] for a in amounts if a.consumable != "NO")]
        self._per_slot = [self._parts[each.name] for each in amounts if kind_of(each, key) == "YES"]
        if self._unit:  # only the script's host gives what is taken once
            self._parts = {a.name: self._parts[a.name] for a in amounts if kind_of(a, key) != "JOB"}
        self._offers: dict[str, list[_Offer]] = {}
        # The load values that bear on what fits.
        self.load_names = {each.name for scope in self._scopes for each in scope.hard}
        self.changed_hosts = dict.fromkeys(instances)
        self._rooms: dict[str, Room] = {}
        # By part of a `Need`, (how much is free, host) in rising order.
        parts = [*self._parts.values(), *([SLOTS] if matcher.pe or not self._parts else [])]
        self._heeds_closures = taken >= RUNS_AND_BOOKINGS and cluster.timeline.has_closures
        parts += [SECONDS] * self._heeds_closures
        self._sorted: dict[int, list[tuple[float, str]]] = {part: [] for part in parts}
        # By host, the larger room of a job that ends before a future use, and before all later.
        self._backfill_rooms: dict[str, list[tuple[FutureUse, Room]]] = {}
        # No job that is longer than this has such a room.
        self._backfill_seconds = -math.inf
        # The answers of `fits`: yes until a room changes, and no until one may have grown.
        self._fitting: set[Need] = set()
        self._too_large: set[Need] = set()
        # The rooms that have the most of some part, and bounds on any room and any backfill room.
        self._roomiest: list[Room] = []
        self._most: list[tuple[int, float]] = []
        self._most_backfill: Room = ()
        # That bound may be too high. It is worked out again once it has misled a search.
        self._is_most_backfill_stale = False
        self._time_limits = {host: min(map(_time_limit, each)) for host, each in instances.items()}
        self.shortest_time_limit = min(self._time_limits.values())

    def expect_more_room(self) -> None:
        """Call when a room among `changed_hosts` may have grown."""
        self._too_large.clear()

    def fits(self, need: Need) -> bool:
        if need in self._too_large:
            return False
        if self.changed_hosts:
            self._update()
        elif need in self._fitting:
            return True
        fits = self._fits_spread(need) if self._unit else self._fits_one(need)
        answers = self._fitting if fits else self._too_large
        if len(answers) >= _MAX_ANSWERS:
            answers.clear()
        answers.add(need)
        return fits

    def _fits_one(self, need: Need) -> bool:
        total = need if need[SLOTS] == 1 else self._on_one_host(need)
        # Most often the host with the most of something settles it.
        for part, most in self._most:
            if most < total[part]:
                if not self._may_backfill(total):
                    return False
                break
        else:
            for room in self._roomiest:
                if all(map(le, total, room)):
                    return True
        if next(self.hosts_for(need), None):
            return True
        if self._is_most_backfill_stale:
            self._most_backfill = ()
        return False

    def _may_backfill(self, total: Need) -> bool:
        if total[SECONDS] > self._backfill_seconds < self.shortest_time_limit:
            return False
        if not self._most_backfill:
            rooms = [steps[0][1] for steps in self._backfill_rooms.values()]
            most = [max(column) for column in zip(*rooms, strict=True)] or [0.0] * len(total)
            self._most_backfill, self._is_most_backfill_stale = tuple(most), False
        return all(map(le, total, self._most_backfill))

    def _fits_spread(self, need: Need) -> bool:
        wanted, unit = need[SLOTS], self._unit
        for _, room in self.hosts_for(need):
            slots = room[SLOTS]
            for part in self._per_slot:
                if room[part] < slots * need[part]:
                    slots = room[part] / need[part]
            if slots >= wanted or (wanted := wanted - slots // unit * unit) <= 0:
                return True
        return False

    def host_test(self, need: Need) -> "HostTest":
        if self.changed_hosts:
            self._update()
        ranked, first = self._narrowest(total := self._on_one_host(need))
        backfilled = self._backfill_rooms if self._may_backfill(total) else {}
        return HostTest(self._rooms, backfilled, total, len(ranked) - first)

    def _on_one_host(self, need: Need) -> Need:
        slots = self._unit or need[SLOTS]
        if slots == need[SLOTS] == 1:
            return need
        total = [slots, *need[1:]]
        for part in self._per_slot:
            total[part] *= slots
        return tuple(total)

    def _narrowest(self, total: Need) -> tuple[list[tuple[float, str]], int]:
        """The order in which the fewest hosts have enough, and where those begin."""
        best, most = [], -1
        for part, ranked in self._sorted.items():
            if (first := bisect_left(ranked, (total[part],))) > most:
                best, most = ranked, first
        return best, most

    def hosts_for(self, need: Need) -> Iterator[tuple[str, Room]]:
        """Those that have room for their part of the job, as of the last `fits` or `host_test`."""
        total, rooms = self._on_one_host(need), self._rooms
        now, backfilled = (
            self._cluster.now,
            self._backfill_rooms if self._may_backfill(total) else {},
        )
        ranked, first = self._narrowest(total)
        for at in range(len(ranked) - 1, first - 1, -1):
            host = ranked[at][1]
            if host not in backfilled and all(map(le, total, rooms[host])):
                yield host, rooms[host]
        for host, steps in backfilled.items():
            room, seconds = rooms.get(host), min(need[SECONDS], self._time_limits[host])
            for use, larger in steps:
                if use.leaves_time_for(seconds, now):
                    room = larger
                    break
            if room and all(map(le, total, room)):
                yield host, room

    def _update(self) -> None:
        cluster = self._cluster
        debited = {} if self._taken == NOTHING_TAKEN else cluster.debited
        reserved = cluster.reserved.plans_on if self._taken == RUNS_AND_RESERVATIONS else {}
        booked = cluster.timeline.bookings_on if self._taken >= RUNS_AND_BOOKINGS else {}
        for name in self.changed_hosts:
            room = self._room_on(name, debited)
            if self._backfill_rooms.pop(name, None):
                self._is_most_backfill_stale = True
            if room and (name in reserved or name in booked):
                room = self._room_beside(name, room, reserved.get(name, []), booked.get(name, []))
                if self._most_backfill and (steps := self._backfill_rooms.get(name)):
                    self._most_backfill = tuple(map(max, self._most_backfill, steps[0][1]))
            if room != (old := self._rooms.get(name)):
                for part, ranked in self._sorted.items():
                    if not (old and room and old[part] == room[part]):
                        if old:
                            del ranked[bisect_left(ranked, (old[part], name))]
                        if room:
                            insort(ranked, (room[part], name))
                if room:
                    self._rooms[name] = room
                else:
                    del self._rooms[name]
        self.changed_hosts.clear()
        self._fitting.clear()
        if self._rooms:
            tops = [(part, ranked[-1]) for part, ranked in self._sorted.items()]
            self._most = [(part, most) for part, (most, _) in tops if most < math.inf]
            self._roomiest = [self._rooms[host] for _, (_, host) in reversed(tops)]
        else:
            self._most, self._roomiest = [(SLOTS, 0)], []
        if not self._backfill_rooms:
            self._backfill_seconds = -math.inf

    def _room_beside(
        self, name: str, unreserved: Room, plans: list[Plan], bookings: list[Booking]
    ) -> Room | None:
        """The room for a job of any length. Notes that for shorter ones."""
        cluster, now = self._cluster, self._cluster.now
        uses: list[FutureUse] = [*plans, *bookings]
        booked: Debits = cluster.debited
        met, steps, room = [], [], unreserved
        smaller: Room | None = room
        for use in sorted(uses, key=lambda each: each.seconds_left(now)):
            if isinstance(use, Booking):
                ends_at = math.nextafter(use.clear_by, math.inf)
                booked = DebitsWithBookings(cluster.timeline, cluster.debited, ends_at)
            elif isinstance(use, Plan):
                met.append(use)
            smaller = self._room_on(name, DebitsWithReservations(booked, met) if met else booked)
            if smaller != room and not (isinstance(use, Booking) and use.is_active):
                steps.append((use, room))
                self._backfill_seconds = max(self._backfill_seconds, use.seconds_left(now))
            if smaller is None:
                break
            room = smaller
        if steps:
            self._backfill_rooms[name] = steps
        return smaller

    def _room_on(self, name: str, debited: Debits) -> Room | None:
        if (offers := self._offers.get(name)) is None:
            offers = self._offers[name] = list(map(self._offer_of, self.instances[name]))
        rooms = []
        for offer in offers:
            instance = offer.instance
            is_open = instance.rank if self._taken else instance.is_usable
            if is_open and (room := self._room_in(offer, debited)):
                rooms.append((offer, room))
        if not rooms:
            return None
        room = rooms[0][1] if len(rooms) == 1 else self._together(rooms, debited)
        for part in self._consumed:
            room[part] *= ROUNDING
        return tuple(room)

    def _room_in(self, offer: _Offer, debited: Debits) -> list[float] | None:
        for resource_key in offer.must_be_idle:
            if debited.get(resource_key, 0):
                return None
        for check in offer.load_checks:
            if not self._allocation.load_limit(check, offer.instance)[0]:
                return None
        room, host = list(offer.ceilings), offer.instance.host
        if self._heeds_closures:
            if (seconds := self._seconds_open(offer.instance)) < 0:
                return None
            room[SECONDS] = seconds
        self._lower(room, offer.limits, host, debited)
        for part, name, sign, required, sources in offer.loads:
            for source in sources:
                if (value := source.load.get(name)) is not None:
                    required = False
                    if not isinstance(value, str):
                        room[part] = min(room[part], sign * value)
            if required:
                return None
        return room if room[SLOTS] * ROUNDING >= 1 else None

    def _seconds_open(self, instance: QueueInstance) -> float:
        """How long a job may be, to start there now. It stays an upper bound as time goes by."""
        timeline, now = self._cluster.timeline, self._cluster.now
        has_limit = self._matcher.time_limit(instance) < math.inf
        if (closure := timeline.next_closure(instance, now, has_limit)) is None:
            return math.inf
        if not has_limit and now < closure.unlimited_until:
            return math.inf
        left = closure.start - timeline.margin - now
        return -1 if not has_limit else math.inf if _time_limit(instance) <= left else left

    def _lower(self, room: list[float], limits: list[_Limit], host: Host, debited: Debits) -> None:
        for part, per_slot, resource_key, capacity, formula in limits:
            if formula:
                capacity = evaluate_capacity(self._cluster, formula, host) or 0
            free = (capacity - debited.get(resource_key, 0)) / per_slot
            if free < room[part]:
                room[part] = free

    def _together(self, rooms: list[tuple[_Offer, list[float]]], debited: Debits) -> list[float]:
        """A parallel job may use several queues of a host, up to the limits that they share."""
        columns = list(zip(*(room for _, room in rooms), strict=True))
        room = [max(column) for column in columns]
        if self._matcher.pe:
            for part in SLOTS, *self._per_slot:
                room[part] = sum(max(0, each) for each in columns[part])
            first = rooms[0][0]
            shared = [each for each in first.limits if all(each in o.limits for o, _ in rooms)]
            self._lower(room, shared, first.instance.host, debited)
        return room

    def _offer_of(self, instance: QueueInstance) -> _Offer:
        matcher, parts = self._matcher, self._parts
        limits = []
        for each in matcher.all_consumptions(instance):
            key = each.resource_key
            if each.formula:
                self.load_names.update(formula_variables(each.formula))
            if (
                each.is_shared
                or each.is_personal
                or (each.capacity == math.inf and not each.formula)
            ):
                continue
            if key[-1] in parts:
                limits.append(_Limit(parts[key[-1]], 1, key, each.capacity, each.formula))
            elif each.per_slot:
                limits.append(_Limit(SLOTS, each.amount, key, each.capacity, each.formula))
        ceilings = [math.inf] * (FIRST_AMOUNT + len(self._amounts))
        loads: list[tuple[int, str, int, bool, tuple[Host, ...]]] = []
        borrowed = self._cluster.config.exec_hosts[instance.host.name].borrowed
        self.load_names.update([borrowed[name] for name in self.load_names if name in borrowed])
        for scope in matcher.scopes:
            for each in scope.all_consumptions(instance):
                self.load_names.update(formula_variables(each.formula) if each.formula else ())
        sources = instance.host, self._cluster.global_host
        for definition in self._amounts:
            if (part := parts.get(name := definition.name)) is None:
                continue
            sign, fixed = sign_of(definition), matcher.fixed_values(definition, instance)
            loads.append((part, name, sign, not fixed and name not in borrowed, sources))
            if definition.consumable == "NO":
                values = [value for _, value in fixed]
                values += [
                    v for _, each, v in matcher.quota_ceilings(instance) if each.name == name
                ]
                numbers = [sign * value for value in values if not isinstance(value, str)]
                ceilings[part] = min(numbers, default=math.inf)
                if name in borrowed:
                    loads.append((part, borrowed[name], sign, False, sources[:1]))
        checks = [
            each
            for each in matcher.load_checks(instance)
            if each.definition not in self._amounts and not (self._unit and each.kind == "JOB")
        ]
        idle = [key for key in matcher.idle_keys(instance) if key[0] != "global"]
        return _Offer(instance, tuple(ceilings), limits, loads, checks, idle)


class HostTest(NamedTuple):
    rooms: dict[str, Room]
    backfill_rooms: dict[str, list[tuple[FutureUse, Room]]]
    total: Need
    # About how many hosts pass, at most.
    most_hosts: int

    def may_fit(self, host: str) -> bool:
        room = self.rooms.get(host)
        return bool(room and all(map(le, self.total, room))) or host in self.backfill_rooms


def _time_limit(instance: QueueInstance) -> float:
    queue = instance.settings
    return min(queue.limits["h_rt"], queue.limits["s_rt"], queue.duration)
