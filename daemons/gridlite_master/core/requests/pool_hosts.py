"""The life of a pool's host: it is asked for, started, joins, is stopped, and is forgotten.

Its record is on disk before a provider hears of it, and stays until the provider has stopped it.
It counts against the cap all that time. Hosts enter and leave the configuration many at a time.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
from itertools import islice

from gridlite.errors import Denied
from gridlite.gdi.messages.admin import Enrol
from gridlite.gdi.messages.execd import Hello, Shutdown
from gridlite.gdi.messages.pools import HostUpdate
from gridlite.model.complexes import BUILTIN_LOAD_VALUES, STATIC_LOAD_VALUES
from gridlite_master.core.config import pools as pool_config
from gridlite_master.core.events.host_events import on_host_lost
from gridlite_master.core.jobs import bookings
from gridlite_master.core.requests import pools
from gridlite_master.core.requests.configure import change_configuration
from gridlite_master.core.runs.finish import lose_host_part
from gridlite_master.core.scheduler.matching.possible_hosts import next_names, shape_of
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.effects import LogEntry
from gridlite_master.core.state.pools import HostDemand, PoolHost, Shape

# A scaler that has been silent for so long is taken to be dead.
UNWATCHED_SECONDS = 30
# A host learns of its end from its provider, and so only roughly.
EARLY_END_SECONDS = 5


def _digest(secret: str) -> str:
    return sha256(secret.encode(errors="surrogateescape")).hexdigest()


def ask(cluster: Cluster, pool_name: str, secrets: Sequence[str]) -> list[str]:
    """Returns the names of the new hosts, one for each secret as far as the cap allows."""
    pool = pools.pool_named(cluster, pool_name)
    settings, scaling = pool.settings, cluster.scaling
    room = settings.max_hosts - sum(each.pool == pool_name for each in cluster.pool_hosts.values())
    if pool.state != "active" or pool_name in scaling.released:
        room = 0
    if not (names := list(islice(next_names(cluster, pool), max(0, min(room, len(secrets)))))):
        return []
    attributes = pool_config.host_attributes(cluster.objects, settings, shape_of(pool).slots)
    objects = pool_config.with_hosts(cluster.objects, settings, dict.fromkeys(names, attributes))
    change_configuration(cluster, objects)
    last = cluster.last_ids.get(pool.group, 0)
    for number, (name, secret) in enumerate(zip(names, secrets, strict=False), last + 1):
        cluster.pool_hosts[name] = PoolHost(
            pool=pool_name, number=number, asked_at=cluster.now, digest=_digest(secret)
        )
        scaling.used_at[name] = cluster.uptime
    # Names that were taken have been skipped.
    highest = last + len(names) if settings.names else int(names[-1].rpartition("-")[2])
    cluster.last_ids[pool.group] = highest
    wanted = scaling.demand.wanted.pop(pool_name, 0)
    scaling.for_jobs.update(names[:wanted])
    scaling.demand.wanted[pool_name] = max(0, wanted - len(names))
    return names


def check_token(cluster: Cluster, name: str, secret: str) -> None:
    if cluster.pool_hosts[name].digest != _digest(secret):
        raise Denied(f'"{name}" is a host of a pool, and this is not its token, or has been used')


def enrol(cluster: Cluster, name: str, request: Enrol, membership: str) -> None:
    check_token(cluster, name, request.secret)
    record = cluster.pool_hosts[name]
    pool, objects = cluster.pools[record.pool], cluster.objects
    slots, configured = request.slots or pool.settings.slots, cluster.config.exec_hosts.get(name)
    if not configured or configured.values.get("slots") != slots:
        attributes = pool_config.host_attributes(objects, pool.settings, slots)
        objects = pool_config.with_hosts(objects, pool.settings, {name: attributes})
    # The group has the most that any of its hosts has had, and each host limits itself.
    is_too_few = any(
        each.settings.slots < slots for each in cluster.queue_index.on_host.get(name, ())
    )
    if is_too_few and slots > shape_of(pool).slots:
        objects = pool_config.with_slots(objects, pool.settings.queues, pool.group, slots)
    if objects is not cluster.objects:
        change_configuration(cluster, objects)
    ends_at = cluster.now + request.seconds_left if request.seconds_left else 0
    cluster.pool_hosts[name] = replace(
        record, phase="joined", digest="", joined_at=cluster.now, ends_at=ends_at, note=""
    )
    cluster.members[name] = membership
    cluster.host(name).down_since = cluster.scaling.used_at[name] = cluster.uptime
    if ends_at:
        bookings.maintenance_changed(cluster, [name])


def on_first_hello(cluster: Cluster, name: str, hello: Hello) -> None:
    """A start has succeeded, and shows what the pool's hosts really have."""
    record = cluster.pool_hosts[name]
    pool, values = cluster.pools[record.pool], hello.load.values
    load = {each: values[each] for each in STATIC_LOAD_VALUES & BUILTIN_LOAD_VALUES & values.keys()}
    for kind in "mem", "virtual", "swap":
        load |= {f"{kind}_free": load[f"{kind}_total"]} if f"{kind}_total" in load else {}
    configured = cluster.config.exec_hosts.get(name)
    slots = int(float(configured.values.get("slots", 0))) if configured else 0
    lifetime = record.ends_at and round(record.ends_at - record.joined_at)
    seen = Shape(slots or pool.settings.slots, len(hello.gpus), lifetime, load)
    pools.put(cluster, replace(pool, seen=seen, failures=0, error=pool.error * bool(pool.wasted)))
    cluster.scaling.used_at[name] = cluster.uptime


def note_demand(cluster: Cluster, demand: HostDemand, scaler: str) -> None:
    scaling = cluster.scaling
    scaling.demand = demand
    scaling.used_at |= dict.fromkeys(demand.needed & cluster.pool_hosts.keys(), cluster.uptime)
    for name, pool in cluster.pools.items():
        if pool.scaler == scaler:
            scaling.surveyed_at[name] = cluster.uptime


def update(cluster: Cluster, updates: Iterable[HostUpdate]) -> list[str]:
    """Returns the hosts whose phase has changed. Whatever no longer applies is left out."""
    changed, gone = [], []
    for name, verb, text in updates:
        if (record := cluster.pool_hosts.get(name)) is None:
            continue
        if verb == "gone" and record.phase == "stopping":
            gone.append(name)
        elif verb == "note" and record.phase != "joined":
            cluster.pool_hosts[name] = replace(record, note=text)
        elif verb == "started" and record.phase == "asked":
            cluster.pool_hosts[name] = replace(record, phase="started", note=text)
            changed.append(name)
        elif verb in ("retire", "failed", "lost") and _stop(cluster, name, verb, text):
            changed.append(name)
    if gone:
        _forget(cluster, gone)
    return changed + gone


def _stop(cluster: Cluster, name: str, verb: str, why: str) -> bool:
    record, host = cluster.pool_hosts[name], cluster.host(name)
    # The scaler decided a moment ago, and the host may since have got a job, or come back.
    if record.phase == "stopping" or (host.runs if verb == "retire" else host.is_up):
        return False
    if verb == "failed" or (verb == "lost" and not host.address):
        _note_failure(cluster, record, f"{name} {why}", is_waste=False)
    elif verb == "retire" and host.address:
        _judge_use(cluster, name, record)
    if verb == "lost" and 0 < record.ends_at < cluster.now + EARLY_END_SECONDS:
        why = "has reached its time limit"
    cluster.pool_hosts[name] = replace(record, phase="stopping", digest="", note=why)
    cluster.members.discard(name)
    if host.is_up:
        cluster.tell(host, "shutdown", Shutdown())
        on_host_lost(cluster, host)
    entry = LogEntry(
        "host", record.pool, f"stopping host {name}: {why}", is_warning=verb != "retire"
    )
    cluster.effects.log.append(entry)
    return True


def _judge_use(cluster: Cluster, name: str, record: PoolHost) -> None:
    """If the pool's shape is wrong in some way, hosts would be started and stopped without end."""
    pool, scaling = cluster.pools[record.pool], cluster.scaling
    if name in scaling.have_worked and pool.wasted:
        pools.put(cluster, replace(pool, wasted=0, error=pool.error * bool(pool.failures)))
    is_wanted = scaling.demand.wanted.get(record.pool) or any(
        record.pool in each for each in scaling.demand.awaited.values()
    )
    if name in scaling.for_jobs and name not in scaling.have_worked and is_wanted:
        error = f"{name} ran none of the jobs that it was started for"
        _note_failure(cluster, record, error, is_waste=True)


def _note_failure(cluster: Cluster, record: PoolHost, error: str, is_waste: bool) -> None:
    """Hosts that were asked for together, and fail together, count once."""
    pool = cluster.pools[record.pool]
    if record.asked_at >= pool.failed_at or not (pool.failures or pool.wasted):
        counts = {"wasted": pool.wasted + 1} if is_waste else {"failures": pool.failures + 1}
        pool = replace(pool, failed_at=cluster.now, **counts)  # type: ignore[arg-type]
    pools.put(cluster, replace(pool, error=error))


def _forget(cluster: Cluster, names: list[str]) -> None:
    """Only now is it sure that their jobs have ended, and so may be run again."""
    scaling = cluster.scaling
    for name in names:
        host, why = cluster.host(name), cluster.pool_hosts[name].note
        for run in [run for run in host.runs.values() if not run.record.hosts[name].ended]:
            lose_host_part(cluster, run, name, f"host {name} {why}")
    # A parallel job is on the books of all its hosts until the last has ended its part.
    names[:] = [name for name in names if not cluster.host(name).runs]
    change_configuration(cluster, pool_config.without(cluster.objects, names))
    records = [cluster.pool_hosts[name] for name in names]
    for name in names:
        del cluster.pool_hosts[name]
        scaling.used_at.pop(name, None)
        scaling.have_worked.discard(name)
        scaling.for_jobs.discard(name)
    cluster.host_failures.forget(set(names))
    if any(each.ends_at for each in records):
        bookings.maintenance_changed(cluster, ())
    for pool in {each.pool for each in records}:
        pools.drop_if_empty(cluster, pool)


def is_watched(cluster: Cluster, pool: str) -> bool:
    surveyed_at = cluster.scaling.surveyed_at.get(pool)
    return surveyed_at is not None and cluster.uptime - surveyed_at < UNWATCHED_SECONDS


def retire_unwatched(cluster: Cluster) -> None:
    """Called about once a second. With its scaler dead, an idle host is still told to leave."""
    unwatched = {name for name in cluster.pools if not is_watched(cluster, name)}
    for name, record in list(cluster.pool_hosts.items()) if unwatched else ():
        if record.pool in unwatched and cluster.host(name).is_up:
            idle = cluster.uptime - cluster.scaling.used_at.setdefault(name, cluster.uptime)
            if idle > cluster.pools[record.pool].settings.idle + UNWATCHED_SECONDS:
                _stop(cluster, name, "retire", "was idle, and its scaler is not running")
