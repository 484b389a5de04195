"""How many slots a job could get in a queue instance, given present use and load values."""

import math
from collections.abc import Callable
from enum import Enum

from gridlite.model.complexes import BUILTIN_LOAD_VALUES, STATIC_LOAD_VALUES, Complex, Value
from gridlite.model.quotas import evaluate_formula, formula_variables
from gridlite.model.reasons import PendingReason
from gridlite.model.slots import ANY_SLOTS
from gridlite_master.core.scheduler.matching.candidates import (
    Candidate,
    LoadCheck,
    Matcher,
    over_quota,
    shortfall,
)
from gridlite_master.core.scheduler.matching.consumption import Consumption
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.hosts import Host, QueueInstance
from gridlite_master.core.state.jobs import ResourceKey
from gridlite_master.core.state.timeline import Closure
from gridlite_master.core.state.timeline import Debits as Debits

# A load value that can never be above another.
_CEILINGS = {
    f"{kind}_{part}": f"{kind}_total"
    for kind in ("mem", "swap", "virtual")
    for part in ("free", "used")
}
# So that ten requests of 0.1 fit into 1.
_ROUNDING = 1e-9

# A number of slots, and why there are no more. The reason is made only when it is wanted.
SlotLimit = tuple[int, Callable[[], PendingReason | None]]
_UNLIMITED: SlotLimit = ANY_SLOTS, lambda: None


class MatchMode(Enum):
    CURRENT = "as things stand"
    EMPTY_CLUSTER = "with no job running, under the present load values"
    STATIC = "with no job running, under any load values that the hosts could report"


class TentativeAllocation:
    """Slots taken on paper, on top of those in use."""

    def __init__(
        self,
        cluster: Cluster,
        matcher: Matcher,
        match_mode: MatchMode,
        debited: Debits | None = None,
        start: float | None = None,
    ) -> None:
        """`start` is when the job would start, if not now."""
        self._start = cluster.now if start is None else start
        self._heeds_closures = match_mode is MatchMode.CURRENT and cluster.timeline.has_closures
        self.cluster = cluster
        self.matcher = matcher
        self.match_mode = match_mode
        self._debited: Debits = cluster.debited if match_mode is MatchMode.CURRENT else {}
        if debited is not None:
            self._debited = debited
        # How many candidates it has seen.
        self.looks = 0
        self._taken: dict[ResourceKey, float] = {}
        # By resource and host, what is in `_taken` of those that are taken once on each host.
        self._on_hosts: dict[tuple[ResourceKey, str], float] = {}
        self.slots: dict[Candidate, int] = {}
        self.total = 0

    def free_slots(self, candidate: Candidate) -> int:
        """How many more slots fit. The first slot taken is the one that runs the script."""
        return self.limit(candidate, as_master=not self.total)[0]

    def take(self, candidate: Candidate, slots: int) -> None:
        """A negative number gives slots back, which must be all of those on a host in the end."""
        if candidate.for_master and slots > 0 and not self.total:
            self._charge(candidate.for_master, 1)
            self._count(candidate, 1)
            slots -= 1
        if slots:
            self._charge(candidate, slots)
        self._count(candidate, slots)

    def _count(self, candidate: Candidate, slots: int) -> None:
        self.slots[candidate] = self.slots.get(candidate, 0) + slots
        self.total += slots

    def _charge(self, candidate: Candidate, slots: int) -> None:
        for consumption in candidate.consumptions:
            key, amount = consumption.resource_key, consumption.amount * slots
            if consumption.per_job:
                amount = 0 if self.total else consumption.amount
            elif consumption.per_host:
                held = self._on_hosts.pop(at := (key, candidate.instance.host.name), 0)
                if slots > 0:
                    self._on_hosts[at] = max(held, consumption.amount)
                amount = self._on_hosts.get(at, 0) - held
            self._taken[key] = self._taken.get(key, 0) + amount

    def with_master(self, candidate: Candidate) -> "TentativeAllocation":
        """A new allocation, of the script's slot alone."""
        trial = TentativeAllocation(
            self.cluster, self.matcher, self.match_mode, self._debited, self._start
        )
        trial.take(candidate, 1)
        return trial

    def limit(self, candidate: Candidate, as_master: bool) -> SlotLimit:
        if as_master and candidate.for_master:
            candidate = candidate.for_master
        name, host = candidate.instance.name, candidate.instance.host
        self.looks += 1
        if candidate.refusal:
            return 0, lambda: candidate.refusal
        excluded = self.cluster.host_failures.exclusions.get(host.name, ())
        if self.matcher.category_key.user in excluded and self.match_mode is MatchMode.CURRENT:
            return 0, lambda: PendingReason("jobs_fail_there", "host", host.name)
        if not candidate.may_be_master if as_master else candidate.master_only:
            return 0, lambda: PendingReason("not_master_queue", "queue", name)
        if self._heeds_closures and (
            closure := self.matcher.closure_in_the_way(candidate.instance, self._start)
        ):
            return 0, lambda: _too_late_for(closure, candidate.instance)
        for resource_key in candidate.must_be_idle:
            if self._debited.get(resource_key, 0):
                return 0, lambda: PendingReason("exclusive_use", "queue", name)
        least = _UNLIMITED
        for check in candidate.load_checks:
            if as_master or check.kind != "JOB":
                slots, why = self.load_limit(
                    check, candidate.instance, self.slots.get(candidate, 0)
                )
                if slots < least[0]:
                    least = slots, why
        tightest, fewest = None, least[0]
        for consumption in candidate.consumptions:
            if (as_master or not consumption.per_job) and (
                slots := self.fits(consumption, host)
            ) < fewest:
                tightest, fewest = consumption, slots
        if tightest is None:
            return least
        return fewest, lambda: self._explain(tightest, candidate)

    def fits(self, consumption: Consumption, host: Host) -> int:
        """For how many slots there is enough."""
        times = self.times_free(consumption, host)
        return ANY_SLOTS if times and (consumption.per_job or consumption.per_host) else times

    def times_free(self, consumption: Consumption, host: Host) -> int:
        if (free := self._free(consumption, host)) == math.inf:
            return ANY_SLOTS
        if consumption.per_host:
            free += self._on_hosts.get((consumption.resource_key, host.name), 0)
        return max(0, int(min(free / consumption.amount + _ROUNDING, ANY_SLOTS)))

    def lacking_anywhere(self) -> list[Consumption]:
        consumptions, nowhere = self.matcher.universal_consumptions, self.cluster.global_host
        return [
            consumption
            for consumption in consumptions
            if self.fits(consumption, nowhere) < self.matcher.fewest_slots
        ]

    def _free(self, consumption: Consumption, host: Host) -> float:
        capacity = (
            self._evaluate(consumption.formula, host)
            if consumption.formula
            else consumption.capacity
        )
        if capacity == math.inf:
            return capacity
        return (
            capacity
            - self._debited.get(consumption.resource_key, 0)
            - self._taken.get(consumption.resource_key, 0)
        )

    def _evaluate(self, formula: str, host: Host) -> float:
        value = evaluate_capacity(self.cluster, formula, host)
        if self.match_mode is MatchMode.STATIC and (
            value is None or not STATIC_LOAD_VALUES.issuperset(formula_variables(formula))
        ):
            return math.inf
        return value or 0

    def load_limit(self, check: LoadCheck, instance: QueueInstance, taken: int = 0) -> SlotLimit:
        definition, host = check.definition, instance.host
        name = definition.name
        least = _UNLIMITED
        borrowed = self.cluster.config.exec_hosts[host.name].borrowed.get(name)
        offered = [(host, borrowed, "f")] if borrowed and definition.consumable == "NO" else []
        offered += [(at, name, "l") for at in (host, self.cluster.global_host) if name in at.load]
        if check.required and not offered and not self._could_report(host, name):
            return 0, lambda: PendingReason("unknown_resource", "queue", instance.name, name)
        for source, reported, letter in offered:
            if self.match_mode is MatchMode.STATIC and reported not in STATIC_LOAD_VALUES:
                reported = _CEILINGS.get(reported, "") if definition.relop in ("<", "<=") else ""
            if self.match_mode is MatchMode.STATIC and reported not in source.load:
                continue
            value = source.load.get(reported, 0)
            slots = _slots_within(check, value, taken)
            if slots < least[0]:
                least = slots, self._shortfall(source, letter, definition, reported, value)
        return least

    def _shortfall(
        self, source: Host, letter: str, definition: Complex, reported: str, value: Value
    ) -> Callable[[], PendingReason]:
        level = ("global",) if source is self.cluster.global_host else ("host", source.name)
        if letter == "l":
            definition = self.cluster.config.complexes.get(reported, definition)
        return lambda: shortfall(level, letter, definition, value)

    def _could_report(self, host: Host, name: str) -> bool:
        """A value that has not been reported is unknown, which is not the same as zero."""
        if self.match_mode is not MatchMode.STATIC:
            return False
        if name in BUILTIN_LOAD_VALUES and host.report is None:
            return True
        if not self.cluster.config.settings_of(host.name).load_sensors:
            return False
        return name in self.cluster.sensed_names or not (host.report and host.report.sensed)

    def _explain(self, consumption: Consumption, candidate: Candidate) -> PendingReason:
        level, name = consumption.resource_key[0], consumption.resource_key[-1]
        if level == "quota":
            return over_quota(consumption.resource_key)
        if level == "ar":
            id, place = consumption.resource_key[1], candidate.instance.name
            return PendingReason("reservation_used_up", "queue", place, id, name)
        if level == "user":
            return PendingReason("user_job_limit")
        free = max(0.0, self._free(consumption, candidate.instance.host))
        if level == "pe":
            return PendingReason("pe_slots", "pe", consumption.resource_key[1], value=f"{free:.0f}")
        if consumption.resource_key == candidate.instance.slots_key and not free:
            return PendingReason("full", "queue", candidate.instance.name)
        definition = self.cluster.config.complexes[name]
        return shortfall(consumption.resource_key[:-1], "c", definition, free)


def _too_late_for(closure: Closure, instance: QueueInstance) -> PendingReason:
    when = f"{closure.start:.0f}"
    if closure.host_ends_at:
        return PendingReason(
            "host_ends", "host", instance.host.name, value=f"{closure.host_ends_at:.0f}"
        )
    if closure.maintenance:
        return PendingReason(
            "maintenance", "host", instance.host.name, str(closure.maintenance), when
        )
    calendar = instance.settings.calendar
    return PendingReason("calendar_closes", "queue", instance.name, calendar, when)


def evaluate_capacity(cluster: Cluster, formula: str, host: Host) -> float | None:
    if isinstance(reported := host.load.get(formula[1:]), float) and formula == "$mem_total":
        return reported  # by far the most common, and so worth a short cut
    return evaluate_formula(formula, {**cluster.config.exec_hosts[host.name].values, **host.load})


def _slots_within(check: LoadCheck, value: Value, taken: int) -> int:
    definition, wanted = check.definition, check.wanted
    if check.kind == "YES" and definition.relop != "EXCL":
        if float(value) == math.inf:
            return ANY_SLOTS
        return max(0, int(min(float(value) / float(wanted) + _ROUNDING, ANY_SLOTS)) - taken)
    return ANY_SLOTS if definition.satisfied(wanted, value) else 0
