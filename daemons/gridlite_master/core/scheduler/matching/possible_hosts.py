"""The cluster as it would be with the hosts that pools could start, for the matcher to try."""

import copy
import weakref
from collections.abc import Iterable, Iterator
from itertools import count, islice

from gridlite.cell import ARCH
from gridlite.errors import Refusal
from gridlite.gdi.messages.execd import Load
from gridlite_master.core.config import pools as pool_config
from gridlite_master.core.config.resolve import resolve_hosts
from gridlite_master.core.scheduler.matching.placement import Placement, Search
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.hosts import Host, QueueInstance, QueueState
from gridlite_master.core.state.jobs import CategoryKey
from gridlite_master.core.state.pools import Pool, Shape
from gridlite_master.core.state.queue_index import QueueIndex
from gridlite_master.core.state.timeline import Closure, Debits, host_closure

# Of each pool. So a parallel job that needs more new hosts than this gets none.
MAX_IMAGINED = 1000
# Until a host has said how much it has, any request is worth a first one.
_ANY_MEMORY = 1 << 50


def shape_of(pool: Pool) -> Shape:
    if pool.seen:
        return pool.seen
    slots, memory = str(pool.settings.slots), str(pool.settings.memory or _ANY_MEMORY)
    load = {"arch": ARCH, **dict.fromkeys(("num_proc", "m_core", "m_thread"), slots)}
    load |= dict.fromkeys(("mem_total", "mem_free", "virtual_total", "virtual_free"), memory)
    return Shape(pool.settings.slots, pool.settings.gpus, pool.settings.lifetime, load)


def next_names(cluster: Cluster, pool: Pool) -> Iterator[str]:
    """Those that the pool's next hosts will have."""
    settings = pool.settings
    numbers = count(cluster.last_ids.get(pool.group, 0) + 1)
    names = settings.names or (f"{settings.name}-{number}" for number in numbers)
    return (name for name in names if not _is_taken(cluster, name))


def _is_taken(cluster: Cluster, name: str) -> bool:
    try:
        return name in cluster.pool_hosts or bool(cluster.config.host_index.resolve(name))
    except Refusal:  # it could be either of two hosts
        return True


class PossibleHosts:
    """Each host of a pool, real or not, has the pool's shape here. The others are as they are."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        objects, self.pool_of = cluster.objects, {n: h.pool for n, h in cluster.pool_hosts.items()}
        # By pool, as many as it may have at all: first those that it would start next.
        self.names: dict[str, list[str]] = {}
        for name, pool in cluster.pools.items():
            most, shape = min(pool.settings.max_hosts, MAX_IMAGINED), shape_of(pool)
            present = [host for host, owner in self.pool_of.items() if owner == name]
            names = [*islice(next_names(cluster, pool), most), *present][:most]
            try:
                attributes = pool_config.host_attributes(
                    objects, pool.settings, shape.slots, shape.gpus
                )
                coming = (each for each in {*names, *present} if each not in cluster.members)
                objects = pool_config.with_hosts(
                    objects, pool.settings, dict.fromkeys(coming, attributes)
                )
            except Refusal:  # a complex or a queue has gone; `start_hosts` says which
                continue
            self.names[name] = names if pool.state != "removing" else []
            self.pool_of |= dict.fromkeys(names, name)
        self.cluster = copy.copy(cluster)
        self.cluster.timeline = copy.copy(cluster.timeline)
        config = resolve_hosts(objects, cluster.config)
        hosts = self._hosts(config.exec_hosts)
        state = QueueState()
        instances = [
            QueueInstance(
                queue,
                hosts[host],
                f"{queue}@{host}",
                settings,
                state,
                ("queue", f"{queue}@{host}", "slots"),
            )
            for queue, by_host in config.queues.items()
            for host, settings in by_host.items()
        ]
        self.cluster.queue_index = QueueIndex(config, instances, self.cluster.timeline)
        # They refer back to the index, and the collector would stall the loop to free so much.
        weakref.finalize(self, self.cluster.queue_index.caches.clear)

    def _hosts(self, names: Iterable[str]) -> dict[str, Host]:
        cluster, loads = self._cluster, {}
        for name, pool in cluster.pools.items():
            values = dict(shape_of(pool).load)
            known = ((cluster.config.complexes.get(each), text) for each, text in values.items())
            loads[name] = (
                Load(values=values, sensed=True),
                {c.name: c.parse(t) for c, t in known if c},
            )
        return {
            name: Host(name, *loads[owner])
            if (owner := self.pool_of.get(name))
            else cluster.hosts.get(name) or Host(name)
            for name in names
        }

    @classmethod
    def of(cls, cluster: Cluster) -> "PossibleHosts":
        if cls not in cluster.queue_index.caches:
            cluster.queue_index.caches[cls] = cls(cluster)
        found: PossibleHosts = cluster.queue_index.caches[cls]
        return found

    @classmethod
    def forget(cls, cluster: Cluster) -> None:
        """Call when a pool has changed. A change of the configuration does it by itself."""
        cluster.queue_index.caches.pop(cls, None)

    def instances_on(self, host: str) -> list[QueueInstance]:
        return self.cluster.queue_index.on_host.get(host, [])

    def closures(self, fresh: Iterable[str]) -> dict[str, list[Closure]]:
        """The cluster's, with these hosts as if they joined now."""
        cluster, closures = self._cluster, dict(self._cluster.timeline.closures)
        of_pools = {
            name: [host_closure(cluster.now, cluster.now + lifetime, cluster.timeline.margin)]
            for name, pool in cluster.pools.items()
            if (lifetime := shape_of(pool).lifetime)
        }
        if of_pools:
            closures |= {n: of_pools[p] for n in fresh if (p := self.pool_of[n]) in of_pools}
        return closures

    def as_of_now(self, closures: dict[str, list[Closure]]) -> Cluster:
        """Call again after any pause, as others use it too."""
        self.cluster.now, self.cluster.timeline.closures = self._cluster.now, closures
        return self.cluster

    def as_if_all_joined(self) -> Cluster:
        return self.as_of_now(self.closures(n for names in self.names.values() for n in names))

    def pools_for(self, key: CategoryKey) -> Iterator[str]:
        """Those whose hosts could run the job, beside the hosts of no pool, were all idle."""
        if key.reservation:
            return
        cluster = self.as_if_all_joined()
        everywhere = cluster.queue_index.instances.values() if key.pe else ()
        fixed = [each for each in everywhere if each.host.name not in self.pool_of]
        needed = min(low for low, _ in key.slot_ranges) if key.pe else 1
        for pool, names in self.names.items():
            own = [each for name in names[:needed] for each in self.instances_on(name)]
            placement = own and place_on(cluster, key, {}, own + fixed)
            if placement and any(grant.host in self.pool_of for grant in placement.grants):
                yield pool

    def could_run(self, key: CategoryKey) -> bool:
        if any(self.pools_for(key)):
            return True
        if not key.pe or key.reservation or len(self.names) < 2:
            return False
        hosts = [name for names in self.names.values() for name in names]
        together = [each for name in hosts for each in self.instances_on(name)]
        return bool(place_on(self.as_if_all_joined(), key, {}, together))


def place_on(
    cluster: Cluster, key: CategoryKey, debited: Debits, instances: list[QueueInstance]
) -> Placement | None:
    return Search(cluster, key, lambda _: debited, instances).place()


def pools_could_run(cluster: Cluster, key: CategoryKey) -> bool:
    return bool(cluster.pools) and PossibleHosts.of(cluster).could_run(key)
