"""What each queue instance could give a category of jobs, by the configuration alone."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Literal, cast

from gridlite.errors import Refusal
from gridlite.model import patterns
from gridlite.model.complexes import DURATION, JOB_MEMORY, Complex, Value
from gridlite.model.config.class_values import ANY_CLASS, NO_CLASS
from gridlite.model.config.table import LIMITS
from gridlite.model.quotas import QuotaRule, is_formula
from gridlite.model.reasons import PendingReason
from gridlite.model.runs import Grant
from gridlite.model.slots import NODES_PE
from gridlite_master.core.config.resolved import AccessLists
from gridlite_master.core.scheduler.matching.consumption import (
    ComplexIndex,
    Consumption,
    ConsumptionIndex,
    Level,
    kind_of,
    parse_requests,
)
from gridlite_master.core.scheduler.matching.quotas import QuotaIndex
from gridlite_master.core.state.acl import admits_project, admits_user
from gridlite_master.core.state.hosts import QueueInstance
from gridlite_master.core.state.jobs import CategoryKey, ResourceKey
from gridlite_master.core.state.queue_index import QueueIndex
from gridlite_master.core.state.timeline import Closure, reserved_key

MAX_CACHED_CANDIDATES = 50_000
MAX_CACHED_MATCHERS = 10_000
_LIMIT_NAMES = frozenset((*LIMITS, JOB_MEMORY, DURATION))


@dataclass(frozen=True, slots=True)
class LoadCheck:
    definition: Complex
    wanted: Value
    # Nothing is configured for it here, so only a load value can meet the request.
    required: bool
    # As `kind_of` gives it.
    kind: str


@dataclass(slots=True, eq=False)
class Candidate:
    instance: QueueInstance
    # Why such jobs can never use this instance, if that is so.
    refusal: PendingReason | None = None
    # Only of the resources that can run out.
    consumptions: tuple[Consumption, ...] = ()
    # What a job of one slot here adds to `Cluster.debited`.
    debits: Mapping[ResourceKey, float] | None = None
    load_checks: tuple[LoadCheck, ...] = ()
    # Resources of which none may be in use, for exclusive use.
    must_be_idle: tuple[ResourceKey, ...] = ()
    may_be_master: bool = True
    # Named by -masterq but not by -q: good for the script's slot alone.
    master_only: bool = False
    # What holds for the script's slot instead, if the job has requests for that slot alone.
    for_master: "Candidate | None" = None


class MatcherCache:
    def __init__(self, _: QueueIndex) -> None:
        self.matchers: dict[tuple[CategoryKey, str], Matcher] = {}
        # How many candidates have been made: since they were last dropped, and in all.
        self.candidates = 0
        self.made = 0


class _InstancesByLimits:
    def __init__(self, queue_index: QueueIndex) -> None:
        # Hosts for which a queue has no overrides share one object of settings.
        alike = {(each.queue, id(each.settings)): each for each in queue_index.instances.values()}
        distinct = {
            (each.queue, q.limits["h_rt"], q.limits["s_rt"], q.duration, q.notify, *q.pe_list): each
            for each in alike.values()
            if (q := each.settings)
        }
        self.examples = list(distinct.values())


def matcher_for(queue_index: QueueIndex, category_key: CategoryKey, pe: str) -> "Matcher":
    cache = queue_index.cache(MatcherCache)
    if cache.candidates > MAX_CACHED_CANDIDATES + 4 * len(queue_index.instances):
        for each in cache.matchers.values():
            each.candidates.clear()
        cache.candidates = 0
    if (matcher := cache.matchers.get((category_key, pe))) is None:
        if len(cache.matchers) >= MAX_CACHED_MATCHERS:
            cache.matchers.clear()
        matcher = cache.matchers[category_key, pe] = Matcher(queue_index, category_key, pe)
    return matcher


class Matcher:
    """The candidates for one category in one parallel environment, or in none."""

    def __init__(
        self,
        queue_index: QueueIndex,
        category_key: CategoryKey,
        pe: str,
        hard: dict[Complex, Value] | None = None,
    ) -> None:
        """`hard` stands in for the hard requests of the key.

        If the key is scoped, this holds only what all slots ask alike, and `scopes` the rest.
        """
        self.queue_index = queue_index
        self.category_key = category_key
        self.pe = pe
        self.candidates: dict[QueueInstance, Candidate] = {}
        self._fault: PendingReason | None = None
        self._booking = queue_index.timeline.bookings.get(category_key.reservation)
        try:
            self.hard = (
                parse_requests(queue_index.config, category_key.hard_resources)
                if hard is None
                else hard
            )
            self.soft = parse_requests(queue_index.config, category_key.soft_resources)
            self.scopes = self._scopes() if category_key.is_scoped else ()
        except Refusal as refusal:
            self.hard, self.soft, self.scopes = {}, {}, ()
            self._fault = PendingReason("bad_request", value=refusal.message)
        complexes = queue_index.cache(ComplexIndex)
        self.amounts = complexes.consumed_amounts(self.hard)
        self._forced = [each for each in complexes.forced if each not in self.hard]
        self.requested = self.hard
        if self.scopes:
            self._keep_what_is_common()
        self._exclusive = complexes.exclusive
        self.fewest_slots = (
            min(low for low, _ in category_key.slot_ranges) if category_key.pe else 1
        )
        self.devices = [
            each.name
            for scope in self.scopes or (self,)
            for each in scope.amounts
            if each.type == "RSMAP"
        ]
        # By name. A consumable's default is a limit too.
        self.limits = {
            each.name: float(value)
            for each, value in (self.amounts | self.hard).items()
            if each.name in _LIMIT_NAMES and not isinstance(value, str)
        }

    def _scopes(self) -> "tuple[Matcher, ...]":
        """A matcher for the script's slot, and one for the other slots."""
        key, config = self.category_key, self.queue_index.config
        plain = key._replace(master_resources=(), slave_resources=(), slave_queues=())
        of_slaves = plain._replace(
            hard_queues=key.slave_queues or key.hard_queues, master_queues=()
        )
        return tuple(
            Matcher(self.queue_index, each, self.pe, self.hard | parse_requests(config, own))
            for each, own in ((plain, key.master_resources), (of_slaves, key.slave_resources))
        )

    def _keep_what_is_common(self) -> None:
        key = self.category_key
        scoped = {name for name, _ in key.master_resources + key.slave_resources}
        self.hard = {each: value for each, value in self.hard.items() if each.name not in scoped}
        self.amounts = {each: n for each, n in self.amounts.items() if each.name not in scoped}
        self._forced = [each for each in self._forced if each.name not in scoped]

    @cached_property
    def urgencies(self) -> dict[str, float]:
        """What each hard request, and the slots, add to the job's urgency."""
        requests = {**self.hard, self.queue_index.config.complexes["slots"]: 1.0}
        return {
            each.name: each.urgency * (1 if isinstance(value, str) else value * self.fewest_slots)
            for each, value in requests.items()
            if each.urgency
        }

    @cached_property
    def universal_consumptions(self) -> list[Consumption]:
        """Those that can run out, and are the same wherever the job runs."""
        anywhere = self.queue_index.cache(QuotaIndex).universal_sets
        return [
            consumption
            for instance in islice(self.queue_index.instances.values(), 1)
            for consumption in self.all_consumptions(instance)
            if consumption.capacity < math.inf and consumption.is_shared
            if consumption.resource_key[0] != "quota" or consumption.resource_key[1] in anywhere
        ]

    def all_consumptions(self, instance: QueueInstance) -> list[Consumption]:
        index = self.queue_index.cache(ConsumptionIndex)
        found = index.consumptions_on(self.category_key, self.pe, self.amounts, instance)
        if not (id := self.category_key.reservation):
            return found
        # Quotas do not bind it. What its reservation holds does.
        found = [each for each in found if each.resource_key[0] != "quota"]
        held = self._booking.debits if self._booking else {}
        return found + [
            each._replace(resource_key=reserved_key(id, key), capacity=held[key], formula="")
            for each in found
            if (key := each.resource_key) in held
        ]

    def time_limit(self, instance: QueueInstance) -> float:
        """After how long the job is killed there. Unlike `seconds_in`, this is no estimate."""
        if self.scopes:
            return self.scopes[0].time_limit(instance)
        queue, own = instance.settings, self.limits
        soft = min(own.get("s_rt", math.inf), queue.limits["s_rt"]) + queue.notify
        return min(own.get("h_rt", math.inf), queue.limits["h_rt"], soft)

    def closure_in_the_way(self, instance: QueueInstance, start: float) -> Closure | None:
        """Maintenance, or a calendar's closing, that the job may not be gone by."""
        timeline, limit = self.queue_index.timeline, self.time_limit(instance)
        closure = timeline.next_closure(instance, start, limit < math.inf)
        if closure and limit == math.inf and start < closure.unlimited_until:
            return None
        gone_by = start + limit + timeline.margin
        if self._booking:
            gone_by = min(gone_by, self._booking.end)
        return closure if closure and closure.start < gone_by else None

    @cached_property
    def longest_seconds(self) -> float:
        """For how long the job may run, whichever queue it gets."""
        key = self.category_key
        named = [each.partition("@")[0] or "*" for each in key.master_queues or key.hard_queues]
        lengths = (
            self.seconds_in(each)
            for each in self.queue_index.cache(_InstancesByLimits).examples
            if self._offers_pe(each)
            if not named or any(patterns.matches(name, each.queue) for name in named)
        )
        return max(lengths, default=self.seconds_in(None))

    def _offers_pe(self, instance: QueueInstance) -> bool:
        if self.pe == NODES_PE and self.queue_index.config.pes[self.pe].is_built_in:
            return True
        return not self.pe or self.pe in instance.settings.pe_list

    def seconds_in(self, instance: QueueInstance | None) -> float:
        """For how long the job may run there; with None, by its own request alone."""
        if self.scopes:  # the job ends with its script
            return self.scopes[0].seconds_in(instance)
        seconds = min(self.limits.get("h_rt", math.inf), self.limits.get(DURATION, math.inf))
        if instance:
            queue = instance.settings
            soft = min(self.limits.get("s_rt", math.inf), queue.limits["s_rt"]) + queue.notify
            seconds = min(seconds, queue.limits["h_rt"], queue.duration, soft)
        return seconds if seconds < math.inf else self.queue_index.config.scheduler.default_duration

    def debits(self, grants: Sequence[Grant]) -> Mapping[ResourceKey, float]:
        master_grant = self.queue_index.granted(grants[0])
        if len(grants) == grants[0].slots == 1 and (debits := self.candidate(master_grant).debits):
            return debits
        master, slave = self.scopes or (self, self)
        first, *others = grants
        parts = [(master, first, 1), (slave, first, first.slots - 1)]
        parts += [(slave, grant, grant.slots) for grant in others]
        total: dict[ResourceKey, float] = {}
        on_hosts: dict[tuple[ResourceKey, str], float] = {}
        for position, (matcher, grant, slots) in enumerate(parts):
            for each in matcher.all_consumptions(self.queue_index.granted(grant)) if slots else ():
                key, amount = each.resource_key, each.amount * slots
                if each.per_host:
                    amount = max(0, each.amount - on_hosts.get((key, grant.host), 0))
                    on_hosts[key, grant.host] = on_hosts.get((key, grant.host), 0) + amount
                if not (each.per_job and position):
                    total[key] = total.get(key, 0) + amount
        return total

    def candidate(self, instance: QueueInstance) -> Candidate:
        if (candidate := self.candidates.get(instance)) is None:
            candidate = self.candidates[instance] = self._make_candidate(instance)
            cache = self.queue_index.cache(MatcherCache)
            cache.candidates += 1
            cache.made += 1
        return candidate

    def fixed_values(
        self, definition: Complex, instance: QueueInstance
    ) -> list[tuple[Level, Value]]:
        levels = self.queue_index.cache(ConsumptionIndex).levels_of(instance)
        if definition.name == "hostname":
            return [(levels[1], instance.host.name)]
        name = definition.name
        if name == DURATION and definition.type == "TIME" and name not in levels[2].values:
            levels = *levels[:2], levels[2]._replace(values={name: instance.settings.duration})
        return [(level, level.values[name]) for level in levels if name in level.values]

    def quota_rules(self, instance: QueueInstance) -> list[tuple[ResourceKey, QuotaRule]]:
        if self.category_key.reservation:
            return []
        return self.queue_index.cache(QuotaIndex).rules(self.category_key, self.pe, instance)

    def refusal(self, instance: QueueInstance, but: Collection[str] = ()) -> PendingReason | None:
        """Why the job can never run there, quotas aside. `but` names requests to leave out."""
        if self.scopes:
            master, slave = (scope.refusal(instance, but) for scope in self.scopes)
            return master and slave
        if (id := self.category_key.reservation) and not (
            self._booking and instance.name in self._booking.slots
        ):
            return PendingReason("not_in_reservation", "queue", instance.name, str(id))
        if not (self._is_listed(instance) or self._is_named_as_master(instance)):
            return PendingReason("not_in_queue_list", "queue", instance.name)
        return self._fault or self._access_refusal(instance) or self._value_refusal(instance, but)

    def quota_refusal(
        self, instance: QueueInstance, but: Collection[str] = ()
    ) -> PendingReason | None:
        for resource_key, definition, ceiling in self.quota_ceilings(instance):
            if definition.name not in but and not definition.satisfied(
                self.hard[definition], ceiling
            ):
                return over_quota(resource_key)
        return None

    def quota_ceilings(
        self, instance: QueueInstance
    ) -> Iterator[tuple[ResourceKey, Complex, Value]]:
        """The limits that quotas set on requests for what is not consumed."""
        if not self.queue_index.cache(QuotaIndex).has_ceilings:
            return
        for resource_key, rule in self.quota_rules(instance):
            for definition in self.hard:
                text = rule.limits.get(definition.name)
                if text and definition.consumable == "NO" and not is_formula(text):
                    yield resource_key, definition, definition.parse(text)

    def _is_listed(self, instance: QueueInstance) -> bool:
        queues = self.category_key.hard_queues
        return not queues or any(self.queue_index.names(each, instance) for each in queues)

    def _is_named_as_master(self, instance: QueueInstance) -> bool:
        queues = self.category_key.master_queues
        return any(self.queue_index.names(each, instance) for each in queues)

    def _scoped_candidate(self, instance: QueueInstance) -> Candidate:
        master, slave = (scope._make_candidate(instance) for scope in self.scopes)
        may_be_master = master.may_be_master and not master.refusal
        if slave.refusal and not may_be_master:
            return slave
        return replace(
            master if slave.refusal else slave,
            debits=master.debits,
            may_be_master=may_be_master,
            master_only=bool(slave.refusal),
            for_master=master,
        )

    def _make_candidate(self, instance: QueueInstance) -> Candidate:
        if self.scopes:
            return self._scoped_candidate(instance)
        if refusal := self.refusal(instance) or self.quota_refusal(instance):
            return Candidate(instance, refusal)
        anywhere = not self.category_key.master_queues
        consumptions = self.all_consumptions(instance)
        return Candidate(
            instance,
            consumptions=tuple(
                consumption
                for consumption in consumptions
                if consumption.capacity < math.inf or consumption.formula
            ),
            debits={consumption.resource_key: consumption.amount for consumption in consumptions},
            load_checks=tuple(self.load_checks(instance)),
            must_be_idle=tuple(self.idle_keys(instance)),
            may_be_master=anywhere or self._is_named_as_master(instance),
            master_only=not (anywhere or self._is_listed(instance)),
        )

    def _access_refusal(self, instance: QueueInstance) -> PendingReason | None:
        config, category_key, settings = (
            self.queue_index.config,
            self.category_key,
            instance.settings,
        )
        levels: tuple[tuple[Literal["host", "queue"], str, AccessLists], ...] = (
            ("host", "global", config.global_host.access),
            ("host", instance.host.name, config.exec_hosts[instance.host.name].access),
            ("queue", instance.name, settings.access),
        )
        for level, place, access in levels:
            if not admits_user(config, access, category_key.user, category_key.groups):
                return PendingReason("no_access", level, place)
            if not admits_project(access, category_key.project):
                return PendingReason("wrong_project", level, place, category_key.project)
        if instance.is_orphaned:
            return PendingReason("unavailable", "queue", instance.name)
        name = category_key.job_class
        if settings.job_classes.isdisjoint(
            (ANY_CLASS, name, name.rpartition(".")[0]) if name else (NO_CLASS,)
        ):
            return PendingReason("wrong_job_class", "queue", instance.name, name)
        if not self._offers_pe(instance):
            return PendingReason("pe_not_in_queue", "queue", instance.name, self.pe)
        if (checkpoint := category_key.checkpoint) and checkpoint not in settings.checkpoints:
            return PendingReason("not_checkpointing", "queue", instance.name, checkpoint)
        if category_key.needs_upgraded_host and not instance.host.is_upgraded:
            return PendingReason("old_host", "host", instance.host.name)
        is_at_risk = category_key.runs_once and not category_key.reservation
        if is_at_risk and self.queue_index.takes_guests(instance):
            return PendingReason("guests_only", "queue", instance.name)
        if category_key.immediate and not settings.interactive:
            return PendingReason("not_interactive", "queue", instance.name)
        if not (self.pe or category_key.immediate or settings.batch):
            return PendingReason("not_batch", "queue", instance.name)
        return None

    def _value_refusal(self, instance: QueueInstance, but: Collection[str]) -> PendingReason | None:
        for definition in self._forced:
            if self.fixed_values(definition, instance):
                return PendingReason("forced_resource", "queue", instance.name, definition.name)
        for definition, wanted in self.hard.items():
            if definition.consumable == "NO" and definition.name not in but:
                for level, value in self.fixed_values(definition, instance):
                    if not definition.satisfied(wanted, value):
                        return shortfall(level.resource_key, "f", definition, value)
        return None

    def load_checks(self, instance: QueueInstance) -> list[LoadCheck]:
        checks = []
        borrowed = self.queue_index.config.exec_hosts[instance.host.name].borrowed
        for definition, wanted in self.hard.items():
            if definition.consumable != "NO" and not wanted:
                continue
            configured = definition.name in borrowed or self.fixed_values(definition, instance)
            kind = kind_of(definition, self.category_key)
            checks.append(LoadCheck(definition, wanted, not configured, kind))
        return checks

    def idle_keys(self, instance: QueueInstance) -> list[ResourceKey]:
        """An exclusive job needs the place empty; any other needs it free of exclusive ones."""
        return [
            (*level.resource_key, "slots" if definition in self.amounts else definition.name)
            for definition in self._exclusive
            for level, _ in self.fixed_values(definition, instance)
        ]


def shortfall(at: ResourceKey, source: str, definition: Complex, value: Value) -> PendingReason:
    """`at` is a `Level.resource_key`. `source` is (f)ixed, (c)onsumable or (l)oad value."""
    level = cast(Literal["global", "host", "queue"], at[0])
    place, offered = "".join(at[1:2]), definition.show(value)
    return PendingReason("shortfall", level, place, definition.name, offered, source)


def over_quota(resource_key: ResourceKey) -> PendingReason:
    return PendingReason(
        "quota", subject="/".join(resource_key[1:3]), value="/".join(resource_key[3:8])
    )
