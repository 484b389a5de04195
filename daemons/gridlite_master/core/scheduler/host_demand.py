"""Works out which hosts the waiting jobs would use, by starting them on paper.

Jobs go first where there is room, then on hosts that are starting, and then on new ones, each of
which is filled before the next. Only jobs that are ready count, and quotas bind as they always do.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Mapping
from datetime import datetime

from gridlite_master.core.scheduler.matching.candidates import matcher_for
from gridlite_master.core.scheduler.matching.capacity import MatchMode, TentativeAllocation
from gridlite_master.core.scheduler.matching.placement import Placement
from gridlite_master.core.scheduler.matching.possible_hosts import PossibleHosts, place_on
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.hosts import QueueInstance
from gridlite_master.core.state.jobs import Category, CategoryKey, ResourceKey
from gridlite_master.core.state.pools import HostDemand

# The oldest so many kinds of request are looked at.
MAX_CATEGORIES = 20_000
# A serial job is tried on so many of each pool's hosts that are partly filled: the latest.
PARTLY_FILLED_TRIED = 8
# A host that has been idle for this long has been passed over by the scheduler.
OUTWORN_SECONDS = 5

# It yields wherever the master may serve others, so the cluster may change under it.
Steps = Generator[None, None, HostDemand]


def host_demand(cluster: Cluster) -> Steps:
    if not (cluster.categories and any(map(cluster.pools.get, _growing_pools(cluster)))):
        return HostDemand()
    possible = PossibleHosts.of(cluster)
    yield
    plan = _Plan(cluster, possible, ())
    yield from plan.run()
    if plan.is_incomplete and (worn := _worn_hosts(cluster) - plan.demand.needed):
        renewed = _Plan(cluster, possible, worn)
        yield from renewed.run()
        plan.demand.outworn = worn if renewed.placed > plan.placed else set()
    return plan.demand


def _growing_pools(cluster: Cluster) -> list[str]:
    released = cluster.scaling.released
    return [
        name
        for name, pool in cluster.pools.items()
        if pool.state == "active" and name not in released
    ]


def _worn_hosts(cluster: Cluster) -> set[str]:
    """Those that are idle, and have less time left than a new one would."""
    idle_before = cluster.uptime - OUTWORN_SECONDS
    return {
        name
        for name, each in cluster.pool_hosts.items()
        if each.ends_at and each.phase == "joined" and not cluster.host(name).runs
        if cluster.scaling.used_at.get(name, 0) < idle_before
    }


class _Debits(dict[ResourceKey, float]):
    """What is in use, and what has been taken on paper."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.debited)

    def add(self, debits: Mapping[ResourceKey, float], times: int) -> None:
        for key, amount in debits.items():
            self[key] = self.get(key, 0) + amount * times


class _Plan:
    def __init__(self, cluster: Cluster, possible: PossibleHosts, renewed: Collection[str]) -> None:
        """`renewed` are hosts that count as if they had only been asked for."""
        self.demand = HostDemand()
        self.placed = 0
        self.is_incomplete = False
        self._cluster, self._possible, self._debited = cluster, possible, _Debits(cluster)
        # With nothing to do, the scheduler has started every serial job that fits on a real host.
        self._tries_real_hosts = cluster.wants_scheduling
        index, hosts = possible.cluster.queue_index, dict(cluster.pool_hosts)
        real = (
            each for each in cluster.queue_index.open_instances() if each.host.name not in renewed
        )
        self._real = [index.instances[each.name] for each in real if each.name in index.instances]
        # By pool: the hosts that have nothing on them yet, with the next last, and the others.
        self._empty: dict[str, list[str]] = {}
        self._filling: dict[str, list[str]] = {}
        self._asked: set[str] = set()
        for pool in (each for each in _growing_pools(cluster) if each in possible.names):
            own = [name for name, each in hosts.items() if each.pool == pool]
            asked = [name for name in own if name in renewed or _is_starting(cluster, name)]
            room = cluster.pools[pool].settings.max_hosts - len(own)
            new = [name for name in possible.names[pool] if name not in hosts][: max(0, room)]
            self._empty[pool], self._filling[pool] = (asked + new)[::-1], []
            self._asked.update(asked)
        self._closures = possible.closures(n for names in self._empty.values() for n in names)
        self._awaited: set[str] = set()

    def run(self) -> Iterator[None]:
        categories = self._cluster.categories.values()
        for category in heapq.nsmallest(MAX_CATEGORIES, categories, lambda each: each.sort_keys[0]):
            if not (any(self._empty.values()) or any(self._filling.values())):
                self.is_incomplete = True
                return
            key = category.key
            for tasks in _ready_tasks(self._cluster, category) if not key.reservation else ():
                left = yield from (self._place_parallel if key.pe else self._place_serial)(
                    key, tasks
                )
                self.placed += tasks - left
                if left:
                    self.is_incomplete = True
                    break
            self._note_awaited(key)
            yield

    def _place_serial(self, key: CategoryKey, tasks: int) -> Generator[None, None, int]:
        """Returns how many are left."""
        for instance in self._real if self._tries_real_hosts else ():
            if not (tasks := tasks - self._fill(key, [instance], tasks)):
                return 0
            yield
        for pool, empty in self._empty.items():
            for name in self._filling[pool][-PARTLY_FILLED_TRIED:]:
                tasks -= self._fill(key, self._open_on(name), tasks)
            while tasks and empty and (taken := self._fill(key, self._open_on(empty[-1]), tasks)):
                tasks -= taken
                yield
        yield
        return tasks

    def _fill(self, key: CategoryKey, instances: list[QueueInstance], tasks: int) -> int:
        """Returns how many fit."""
        cluster, taken = self._possible.as_of_now(self._closures), 0
        matcher = matcher_for(cluster.queue_index, key, "")
        for candidate in map(matcher.candidate, instances if tasks else ()):
            allocation = TentativeAllocation(cluster, matcher, MatchMode.CURRENT, self._debited)
            if times := min(tasks - taken, allocation.free_slots(candidate)):
                host = candidate.instance.host
                times = min(
                    [times, *(allocation.times_free(c, host) for c in candidate.consumptions)]
                )
                self._debited.add(candidate.debits or {}, times)
                self._note_use(host.name)
                taken += times
        return taken

    def _place_parallel(self, key: CategoryKey, tasks: int) -> Generator[None, None, int]:
        for done in range(tasks):
            if not (placement := (yield from self._with_fewest_new_hosts(key))):
                return tasks - done
            matcher = matcher_for(self._possible.cluster.queue_index, key, placement.pe)
            self._debited.add(matcher.debits(placement.grants), 1)
            for name in dict.fromkeys(grant.host for grant in placement.grants):
                self._note_use(name)
        return 0

    def _with_fewest_new_hosts(self, key: CategoryKey) -> Generator[None, None, Placement | None]:
        """A rule such as $round_robin would spread over every host that it is offered."""
        at_hand = [each for each in self._real if self._has_room(each)]
        at_hand += (i for names in self._filling.values() for n in names for i in self._open_on(n))
        suitable = [
            name
            for names in self._empty.values()
            if names and self._suits(key, names[-1])
            for name in reversed(names)
        ]
        best: Placement | None = None
        low, high, count = 0, min(len(suitable), max(low for low, _ in key.slot_ranges)), 0
        while low <= high:
            instances = at_hand + [
                each for name in suitable[:count] for each in self._open_on(name)
            ]
            cluster = self._possible.as_of_now(self._closures)
            if placement := place_on(cluster, key, self._debited, instances):
                best, high = placement, count - 1
            else:
                low = count + 1
            count = (low + high) // 2 if best else min(high, max(low, 2 * count))
            yield
        return best

    def _suits(self, key: CategoryKey, host: str) -> bool:
        """Whether it could take any slot of the job."""
        cluster = self._possible.as_of_now(self._closures)
        for pe in cluster.config.pes_named(key.pe):
            matcher = matcher_for(cluster.queue_index, key, pe.name)
            allocation = TentativeAllocation(cluster, matcher, MatchMode.CURRENT, self._debited)
            for candidate in map(matcher.candidate, self._open_on(host)):
                if any(allocation.limit(candidate, as_master)[0] for as_master in (True, False)):
                    return True
        return False

    def _has_room(self, instance: QueueInstance) -> bool:
        return self._debited.get(instance.slots_key, 0) < instance.settings.slots

    def _open_on(self, host: str) -> list[QueueInstance]:
        """For a host that has yet to join."""
        cluster, found = self._cluster, []
        for instance in filter(self._has_room, self._possible.instances_on(host)):
            settings, state = instance.settings, cluster.queue_states.get(instance.name)
            calendar = cluster.config.calendars.get(settings.calendar)
            is_off = calendar and calendar.state_at(datetime.fromtimestamp(cluster.now)) != "on"
            if not (is_off or (state.disabled if state else settings.initial_state == "disabled")):
                found.append(instance)
        return found

    def _note_use(self, host: str) -> None:
        if not (pool := self._possible.pool_of.get(host)):
            return
        empty, filling = self._empty.get(pool, []), self._filling.get(pool, [])
        if is_first := host in empty[-1:] or (host not in filling and host in empty):
            empty.pop() if host == empty[-1] else empty.remove(host)
            filling.append(host)
        if is_first and host not in self._asked:
            self.demand.wanted[pool] = self.demand.wanted.get(pool, 0) + 1
        elif host in self._cluster.pool_hosts:
            self.demand.needed.add(host)
        if host in filling:
            self._awaited.add(host)
            slots = self._possible.cluster.config.exec_hosts[host].values.get("slots", 0)
            if self._debited.get(("host", host, "slots"), 0) >= float(slots):
                filling.remove(host)

    def _note_awaited(self, key: CategoryKey) -> None:
        hosts, pool_of = self._cluster.pool_hosts, self._possible.pool_of
        for pool, count in Counter(map(pool_of.__getitem__, self._awaited)).items():
            asked = [name for name in self._awaited if name in hosts and pool_of[name] == pool]
            oldest = min(asked, key=lambda name: hosts[name].number, default="")
            self.demand.awaited.setdefault(key, {})[pool] = count, oldest
        self._awaited = set()


def _is_starting(cluster: Cluster, name: str) -> bool:
    """Between joining and its execd's first hello, it has no address."""
    phase = cluster.pool_hosts[name].phase
    return phase in ("asked", "started") or (phase == "joined" and not cluster.host(name).address)


def _ready_tasks(cluster: Cluster, category: Category) -> Iterator[int]:
    """How many tasks could start, of some of its jobs at a time."""
    batch = 0
    for position, sort_key in enumerate(dict.fromkeys(category.sort_keys), 1):
        job = cluster.jobs.get(sort_key[-1])
        if job and job.category is category and job.sort_key == sort_key:
            limits = job.spec.task_concurrency, cluster.config.settings.max_aj_instances
            room = min((limit - len(job.runs) for limit in limits if limit), default=1 << 40)
            batch += max(0, min(job.ready.size(), room))
        if position % 500 == 0 and batch:
            yield batch
            batch = 0
    if batch:
        yield batch
