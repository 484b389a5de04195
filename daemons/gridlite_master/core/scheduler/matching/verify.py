"""Tells whether a job could run, and if not, why."""

import math
from collections.abc import Iterator
from itertools import islice

from gridlite.model.reasons import PendingReason
from gridlite_master.core.scheduler.matching.allocation_rule import AllocationRule
from gridlite_master.core.scheduler.matching.backfill import debited_beside
from gridlite_master.core.scheduler.matching.candidates import matcher_for
from gridlite_master.core.scheduler.matching.capacity import Debits, MatchMode, TentativeAllocation
from gridlite_master.core.scheduler.matching.placement import (
    Search,
    by_host,
    matching_pes,
    most_allowed,
    place,
)
from gridlite_master.core.scheduler.matching.possible_hosts import (
    PossibleHosts,
    pools_could_run,
    shape_of,
)
from gridlite_master.core.scheduler.matching.upper_bound import upper_bound
from gridlite_master.core.state.acl import admits_user
from gridlite_master.core.state.changes import is_shared
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.hosts import QueueInstance
from gridlite_master.core.state.jobs import CategoryKey

MAX_REASONS = 200


def could_run(cluster: Cluster, category_key: CategoryKey, match_mode: MatchMode) -> bool:
    """Under MatchMode.STATIC, "no" is a proof: the job will not start, at any load."""
    if match_mode is MatchMode.CURRENT:
        return place(cluster, category_key) is not None
    instances = list(cluster.queue_index.instances.values())
    is_possible = could_run_on(cluster, category_key, match_mode, instances)
    return is_possible or pools_could_run(cluster, category_key)


def could_run_on(
    cluster: Cluster,
    category_key: CategoryKey,
    match_mode: MatchMode,
    instances: list[QueueInstance],
) -> bool:
    """For an empty cluster."""
    if not category_key.pe:
        allocation = TentativeAllocation(
            cluster, matcher_for(cluster.queue_index, category_key, ""), match_mode
        )
        return any(
            allocation.free_slots(allocation.matcher.candidate(instance)) for instance in instances
        )
    return any(
        most_allowed(
            category_key, pe, _slots_in(cluster, category_key, pe.name, match_mode, instances)
        )
        for pe in matching_pes(cluster.config, category_key)
        if admits_user(cluster.config, pe.access, category_key.user, category_key.groups)
    )


def reasons(
    cluster: Cluster, category_key: CategoryKey, match_mode: MatchMode
) -> list[PendingReason]:
    """What stands in the job's way."""
    distinct = dict.fromkeys(each_reason(cluster, category_key, match_mode))
    left_out = len(distinct) - MAX_REASONS
    more = [PendingReason("more", value=str(left_out))] if left_out > 0 else []
    return [*islice(distinct, MAX_REASONS), *more]


def each_reason(
    cluster: Cluster, category_key: CategoryKey, match_mode: MatchMode
) -> Iterator[PendingReason]:
    instances = list(cluster.queue_index.instances.values())
    if cluster.pools and match_mode is not MatchMode.CURRENT:
        yield from _reasons_on_new_hosts(cluster, category_key)
        instances = [each for each in instances if each.host.name not in cluster.pool_hosts]
        if not instances:
            return
    elif not instances:
        yield PendingReason("no_queue_instance")
    if match_mode is MatchMode.CURRENT:
        for instance in instances:
            if instance.state_letters:
                yield _why_closed(cluster, instance)
        instances = [instance for instance in instances if not instance.state_letters]
        if cluster.timeline.bookings:
            yield from _bookings_in_the_way(cluster, category_key, instances)
    if not category_key.pe:
        yield from _refusals(cluster, category_key, "", match_mode, instances)
    for pe in matching_pes(cluster.config, category_key) if category_key.pe else ():
        if not admits_user(cluster.config, pe.access, category_key.user, category_key.groups):
            yield PendingReason("no_access", "pe", pe.name)
            continue
        slots = _slots_in(cluster, category_key, pe.name, match_mode, instances)
        if most_allowed(category_key, pe, slots):
            continue
        yield from _refusals(cluster, category_key, pe.name, match_mode, instances)
        fewest = min(low for low, _ in category_key.slot_ranges)
        if (fixed := AllocationRule.of(category_key, pe)).on_master_host and slots >= fewest:
            each = fixed.unit if fewest >= fixed.master else fixed.master
            yield PendingReason("pe_fixed_slots", "pe", pe.name, value=str(each))
        else:
            yield PendingReason("pe_slots", "pe", pe.name, value=str(slots))


def _reasons_on_new_hosts(cluster: Cluster, category_key: CategoryKey) -> Iterator[PendingReason]:
    """One host stands for each pool."""
    possible = PossibleHosts.of(cluster)
    imagined, found = possible.as_if_all_joined(), []
    pes = (
        [pe.name for pe in matching_pes(cluster.config, category_key)] if category_key.pe else [""]
    )
    for pool, names in possible.names.items():
        instances = possible.instances_on(names[0]) if names else []
        own = [
            reason
            for pe in pes
            for reason in _refusals(imagined, category_key, pe, MatchMode.CURRENT, instances, {})
        ]
        slots = str(len(names) * shape_of(cluster.pools[pool]).slots)
        found += own or [PendingReason("pool_too_small", subject=pool, value=slots)]
    yield from found


def _refusals(
    cluster: Cluster,
    category_key: CategoryKey,
    pe: str,
    match_mode: MatchMode,
    instances: list[QueueInstance],
    debited: Debits | None = None,
) -> Iterator[PendingReason]:
    matcher = matcher_for(cluster.queue_index, category_key, pe)
    for position, scope in enumerate(matcher.scopes or (matcher,)):
        allocation = TentativeAllocation(cluster, scope, match_mode, debited)
        for candidate in map(scope.candidate, instances):
            slots, why = allocation.limit(candidate, candidate.may_be_master and not position)
            if not slots and (reason := why()):
                yield reason


def _slots_in(
    cluster: Cluster,
    category_key: CategoryKey,
    pe: str,
    match_mode: MatchMode,
    instances: list[QueueInstance],
) -> int:
    matcher = matcher_for(cluster.queue_index, category_key, pe)
    candidates = (
        candidate for candidate in map(matcher.candidate, instances) if not candidate.refusal
    )
    return upper_bound(
        TentativeAllocation(cluster, matcher, match_mode),
        cluster.config.pes[pe],
        by_host(candidates),
    )


def _bookings_in_the_way(
    cluster: Cluster, category_key: CategoryKey, instances: list[QueueInstance]
) -> Iterator[PendingReason]:
    """Where advance reservations leave the job fewer slots than are free, if it does not fit."""
    timeline, own = cluster.timeline, category_key.reservation
    debited_for = debited_beside(cluster, (), own)
    if Search(cluster, category_key, debited_for).place():
        return
    pes = [pe.name for pe in matching_pes(cluster.config, category_key) if category_key.pe]
    for matcher in (matcher_for(cluster.queue_index, category_key, pe) for pe in pes or [""]):
        unbooked = TentativeAllocation(cluster, matcher, MatchMode.CURRENT)
        for candidate in map(matcher.candidate, instances):
            instance, as_master = candidate.instance, candidate.may_be_master
            seconds = matcher.longest_seconds if matcher.pe else matcher.seconds_in(instance)
            debited = debited_for(seconds)
            booked = TentativeAllocation(cluster, matcher, MatchMode.CURRENT, debited)
            if booked.limit(candidate, as_master)[0] == unbooked.limit(candidate, as_master)[0]:
                continue
            # Nearest first: the queue's resources, the host's, and last what hosts share.
            keys = [each.resource_key for each in candidate.consumptions]
            keys = sorted([*keys, *candidate.must_be_idle], key=is_shared)
            culprits = (
                each
                for key in keys
                if debited.get(key, 0) > cluster.used(key)
                for each in sorted(timeline.tracks[key].bookings, key=lambda each: each.start)
                if each.id != own
            )
            for each in islice(culprits, 1):
                when = f"{each.start:.0f}"
                yield PendingReason("reserved", "queue", instance.name, str(each.id), when)


def _why_closed(cluster: Cluster, instance: QueueInstance) -> PendingReason:
    if id := cluster.timeline.closed_hosts.get(instance.host.name):
        end = f"{end_at:.0f}" if (end_at := cluster.maintenance[id].end) < math.inf else ""
        return PendingReason("in_maintenance", "queue", instance.name, str(id), end)
    if "d" in instance.state_letters or "D" in instance.state_letters:
        return PendingReason("disabled", "queue", instance.name)
    if alarms := instance.load_alarms if instance.state_letters == "a" else ():
        return PendingReason("overloaded", "queue", instance.name, value=alarms[0])
    return PendingReason("unavailable", "queue", instance.name)
