"""Finds slots that will be free from one time to another, for an advance reservation."""

import math
from collections.abc import Callable

from gridlite_master.core.scheduler.matching.capacity import MatchMode
from gridlite_master.core.scheduler.matching.placement import Placement, Search
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.hosts import QueueInstance
from gridlite_master.core.state.jobs import CategoryKey, ResourceKey


class _DebitsBetween:
    def __init__(self, cluster: Cluster, start: float, end: float) -> None:
        self._timeline = cluster.timeline
        self._times = start, end, cluster.now
        self._known: dict[ResourceKey, float] = {}

    def get(self, resource_key: ResourceKey, _: float, /) -> float:
        if resource_key[0] in ("quota", "user"):  # these do not bind a reservation
            return -math.inf
        if resource_key not in self._known:
            self._known[resource_key] = self._timeline.most_taken(resource_key, *self._times)
        return self._known[resource_key]


def place_between(
    cluster: Cluster,
    request: CategoryKey,
    start: float,
    end: float,
    is_allowed: Callable[[QueueInstance], bool],
) -> Placement | None:
    """Queues that are out of order now come last, as they may be mended by then."""
    timeline = cluster.timeline

    def stays_open(instance: QueueInstance) -> bool:
        closure = timeline.next_closure(instance, start, has_time_limit=True)
        return closure is None or closure.start >= end

    instances = [
        each
        for each in cluster.queue_index.instances.values()
        if not each.is_orphaned and is_allowed(each) and stays_open(each)
        # A pool's hosts come and go, so nothing on them can be promised.
        if each.host.name not in cluster.pool_hosts
    ]
    instances.sort(key=lambda each: (each.settings.seq_no, len(each.host.runs)))
    debits = _DebitsBetween(cluster, start, end)
    usable = [each for each in instances if each.is_usable]
    others = [each for each in instances if not each.is_usable]
    for tried in (usable, usable + others) if others else (usable,):
        search = Search(cluster, request, lambda _: debits, tried, match_mode=MatchMode.STATIC)
        if placement := search.place():
            return placement
    return None
