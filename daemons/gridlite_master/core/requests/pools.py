"""Adding, changing and removing pools."""

import re
from dataclasses import replace
from typing import Any

from gridlite.errors import NotFound, Refusal
from gridlite.gdi.messages.pools import ChangePool, PoolSettings
from gridlite.model.hostnames import check_host_name
from gridlite_master.core.config import pools as pool_config
from gridlite_master.core.requests.configure import change_configuration
from gridlite_master.core.runs.queue_state import refresh_host
from gridlite_master.core.scheduler.matching.possible_hosts import PossibleHosts
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.pools import Pool

MAX_POOLS = 32
# With a host's number added, it is a valid name in DNS and in Kubernetes.
_NAME = re.compile("[a-z][a-z0-9-]{0,31}")


def pool_named(cluster: Cluster, name: str) -> Pool:
    if (pool := cluster.pools.get(name)) is None:
        raise NotFound(f'there is no pool "{name}"', "`gridlite scale list` shows them")
    return pool


def put(cluster: Cluster, pool: Pool) -> None:
    old, cluster.pools[pool.settings.name] = cluster.pools.get(pool.settings.name), pool
    if not old or (old.settings, old.state, old.seen) != (pool.settings, pool.state, pool.seen):
        PossibleHosts.forget(cluster)


def add(cluster: Cluster, settings: PoolSettings, scaler: str) -> None:
    name = settings.name
    if not _NAME.fullmatch(name):
        hint = "use up to 32 lower-case letters, digits and hyphens, beginning with a letter"
        raise Refusal(f'"{name[:60]}" is no name for a pool', hint)
    if name in cluster.pools:
        raise Refusal(f'there is a pool "{name}" already', "`gridlite scale set` changes its size")
    if f"@{name}" in cluster.config.host_groups:
        raise Refusal(f"the host group @{name} exists", "a pool has the group of its own name")
    if len(cluster.pools) >= MAX_POOLS:
        raise Refusal(f"there are {MAX_POOLS} pools, which is the limit")
    _check_sizes(settings)
    _check_names(cluster, settings)
    objects = pool_config.with_pool(cluster.objects, settings)
    pool_config.host_attributes(objects, settings, settings.slots, settings.gpus)
    change_configuration(cluster, objects)
    put(cluster, Pool(settings=settings, scaler=scaler))


def _check_sizes(settings: PoolSettings) -> None:
    if settings.min_hosts > settings.max_hosts:
        raise Refusal(f"--min-hosts is above --max-hosts, which is {settings.max_hosts}")
    if 0 < len(settings.names) < settings.max_hosts:
        raise Refusal(f"--max-hosts is above the {len(settings.names)} that --names gives")


def _check_names(cluster: Cluster, settings: PoolSettings) -> None:
    taken = {name.lower() for pool in cluster.pools.values() for name in pool.settings.names}
    for name in settings.names:
        check_host_name(name)
        if name.lower() in taken or cluster.config.host_index.resolve(name):
            hint = "a pool adds and removes its hosts itself, so take that one out first"
            raise Refusal(f'"{name}" is a host of the cluster or of a pool already', hint)
        taken.add(name.lower())


def change(cluster: Cluster, request: ChangePool, user: str) -> Pool:
    pool = pool_named(cluster, request.name)
    if pool.state == "removing" and request.verb not in ("remove", "release"):
        raise Refusal(f'the pool "{request.name}" is being removed')
    if request.verb == "set":
        given = {
            "max_hosts": request.max_hosts,
            "min_hosts": request.min_hosts,
            "idle": request.idle,
        }
        changes: dict[str, Any] = {key: given[key] for key in given if given[key] is not None}
        pool = replace(pool, settings=pool.settings._replace(**changes))
        _check_sizes(pool.settings)
    elif request.verb == "pause":
        pool = replace(pool, state="paused")
    elif request.verb == "resume":  # its owner may have mended what was wrong
        pool = replace(pool, state="active", failures=0, wasted=0, error="", seen=None)
        cluster.scaling.released.discard(request.name)
    elif request.verb == "release":
        cluster.scaling.released.add(request.name)
    else:
        pool = replace(pool, state="removing")
        _close_hosts(cluster, request.name, user)
    put(cluster, pool)
    drop_if_empty(cluster, request.name)
    return pool


def _close_hosts(cluster: Cluster, pool: str, user: str) -> None:
    for name in [name for name, each in cluster.pool_hosts.items() if each.pool == pool]:
        for instance in cluster.queue_index.on_host.get(name, ()):
            instance.state.disable(user, cluster.now, drained=True)
            refresh_host(cluster, instance.host)


def drop_if_empty(cluster: Cluster, name: str) -> None:
    pool = cluster.pools[name]
    if pool.state == "removing" and not any(h.pool == name for h in cluster.pool_hosts.values()):
        change_configuration(cluster, pool_config.without(cluster.objects, [pool.group]))
        del cluster.pools[name]
        PossibleHosts.forget(cluster)
        cluster.scaling.released.discard(name)
        for notes in cluster.scaling.surveyed_at, cluster.scaling.troubles:
            notes.pop(name, None)
