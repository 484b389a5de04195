"""Pools and their hosts, and what they are doing for a waiting job."""

from gridlite.gdi.messages.pools import PoolHostRow, PoolRow, PoolWait
from gridlite_master.core.requests.pool_hosts import is_watched
from gridlite_master.core.scheduler.matching.possible_hosts import PossibleHosts
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.jobs import CategoryKey
from gridlite_master.core.state.pools import Pool, PoolHost


def pool_rows(cluster: Cluster) -> list[PoolRow]:
    return [pool_row(cluster, pool) for pool in cluster.pools.values()]


def pool_row(cluster: Cluster, pool: Pool) -> PoolRow:
    name, scaling = pool.settings.name, cluster.scaling
    hosts = [(host, each) for host, each in cluster.pool_hosts.items() if each.pool == name]
    is_released = name in scaling.released
    return PoolRow(
        settings=pool.settings._replace(idle=0) if is_released else pool.settings,
        scaler=pool.scaler,
        is_watched=is_watched(cluster, name),
        state="paused" if is_released and pool.state == "active" else pool.state,
        hosts=[_host_row(cluster, *each) for each in sorted(hosts, key=lambda h: h[1].number)],
        wanted=scaling.demand.wanted.get(name, 0),
        failures=max(pool.failures, pool.wasted),
        error=scaling.troubles.get(name) or pool.error,
        failed_ago=max(0, cluster.now - pool.failed_at),
    )


def _host_row(cluster: Cluster, name: str, record: PoolHost) -> PoolHostRow:
    host, scaling = cluster.hosts.get(name), cluster.scaling
    runs = len(host.runs) if host else 0
    is_away = host and record.phase == "joined" and not host.is_up
    return PoolHostRow(
        name=name,
        phase=record.phase,
        age=max(0, cluster.now - record.asked_at),
        unused=0 if runs else cluster.uptime - scaling.used_at.get(name, cluster.uptime),
        away=max(1e-3, cluster.uptime - host.down_since) if host and is_away else 0,
        runs=runs,
        is_outworn=name in scaling.demand.outworn,
        note=record.note,
    )


def pool_waits(cluster: Cluster, key: CategoryKey) -> list[PoolWait]:
    if not cluster.pools:
        return []
    awaited = cluster.scaling.demand.awaited.get(key, {})
    waits = []
    for name in awaited or list(PossibleHosts.of(cluster).pools_for(key)):
        if pool := cluster.pools.get(name):
            count, oldest = awaited.get(name, (0, ""))
            record = cluster.pool_hosts.get(oldest)
            obstacle = _obstacle(cluster, pool, is_coming=bool(count))
            text = pool.error if obstacle == "failing" else record.note if record else ""
            waits.append(PoolWait(name, count, record.asked_at if record else 0, obstacle, text))
    return waits


def _obstacle(cluster: Cluster, pool: Pool, is_coming: bool) -> str:
    name = pool.settings.name
    if pool.state != "active":
        return "paused"
    if not is_watched(cluster, name):
        return "unwatched"
    if pool.failures or pool.wasted:
        return "failing"
    count = sum(each.pool == name for each in cluster.pool_hosts.values())
    return "full" if count >= pool.settings.max_hosts and not is_coming else ""
