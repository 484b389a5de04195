"""Turns the cluster's state into records of (kind, key, msgpack), and back.

Every later release must read what is written here, so kinds and field names never change.
Format 2 added deltas from blobs, blobs that the history names, pages of an array's tasks, and
groups of predecessors. A record of format 1 is a valid one of format 2.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, assert_never

from gridlite.gdi.codec import dump, parse
from gridlite.gdi.frames import pack, unpack
from gridlite.gdi.messages.execd import Load
from gridlite.model.config.store import Objects
from gridlite.model.config.table import KINDS
from gridlite.model.jobs import Caller, JobSpec, Pairs
from gridlite.model.runs import Address
from gridlite.model.stored_names import stored_as
from gridlite.model.tasks import NO_TASKS, EditableTasks, TaskSet, frozen, spliced
from gridlite_master.core.config.resolve import resolve
from gridlite_master.core.events.host_events import forget_removed_hosts
from gridlite_master.core.jobs import dependencies
from gridlite_master.core.jobs.memory_limit import count_bytes
from gridlite_master.core.jobs.readiness import add_job, await_start_time, refresh_job
from gridlite_master.core.requests.configure import install
from gridlite_master.core.runs.dispatch import attach
from gridlite_master.core.state.advance_reservations import AdvanceReservation, Maintenance
from gridlite_master.core.state.blobs import Blob, Stored
from gridlite_master.core.state.cluster import Cluster, Token
from gridlite_master.core.state.hosts import QueueState
from gridlite_master.core.state.jobs import NOTHING, Job, Run, RunRecord
from gridlite_master.core.state.logins import KeyedSubmission, Login
from gridlite_master.core.state.pools import Pool, PoolHost
from gridlite_master.core.state.predecessors import PredecessorGroup, Predecessors
from gridlite_master.core.state.spooled import Key, RecordKind, SpooledDict, Value
from gridlite_master.core.state.task_states import TASKS_PER_PAGE

# A body of None deletes the record.
Record = tuple[str, str, bytes | None]
# Without this among its counters, a spool is from when every admin host could submit.
_HOST_ROLES = "only_submit_hosts_submit"


@dataclass(frozen=True, slots=True, kw_only=True)
class _Job:
    # Its script and environment are left out, and named by their digests.
    spec: JobSpec
    script: str
    environment: str
    script_delta: bytes = b""
    environment_delta: bytes = b""
    items: str = ""
    owner: Caller
    submitted_at: float


@stored_as(dependency_error="doom")
@dataclass(frozen=True, slots=True, kw_only=True)
class _JobStateRecord:
    pending: tuple[int, ...]
    holds: dict[str, tuple[int, ...]] = field(default_factory=dict)
    errors: tuple[tuple[int, str], ...] = ()
    attempts: tuple[tuple[int, int], ...] = ()
    predecessors: tuple[int, ...] = ()
    array_predecessors: tuple[int, ...] = ()
    conditions: tuple[tuple[int, bool], ...] = ()
    dependency_error: str = ""
    failed: tuple[int, ...] = ()
    skipped: int = 0
    checkpointed: tuple[int, ...] = ()
    broken_by: tuple[tuple[int, bool], ...] = ()
    deferred: tuple[int, ...] = ()
    raised_resources: Pairs = ()
    # Their keys.
    predecessor_groups: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class _Group:
    owner: str
    ids: tuple[int, ...]
    parent: str = ""
    must_succeed: bool | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class _Host:
    report: Load | None = None
    address: Address | None = None
    incarnation: str = ""


def snapshot(cluster: Cluster, changed: Iterable[tuple[RecordKind, Hashable]]) -> Iterator[Record]:
    for kind, key in changed:
        body = _body(cluster, kind, key)
        yield kind, str(key), None if body is None else pack(body)


def _body(cluster: Cluster, kind: RecordKind, key: Any) -> object:
    match kind:
        case "progress":
            if isinstance(key, str):
                return _page_of(cluster, key)
            return (job := cluster.jobs.get(key)) and _state_of(job)
        case "predecessors":
            return (group := cluster.predecessor_groups.get(key)) and _members_of(group)
        case "run":
            return (run := cluster.runs.get(key)) and dump(run.record)
        case "job":
            return (job := cluster.jobs.get(key)) and _request_of(job)
        case "counters":
            return {"next_job_id": cluster.next_job_id, "epoch": cluster.epoch, _HOST_ROLES: True}
        case "receipt":
            return (cached_reply := cluster.reply_cache.get(key)) and cached_reply[1]
        case "blob":
            if (blob := cluster.blobs.get(key)) and blob.is_named_in_history:
                return {"data": blob.data, "named_in_history": True}
            return blob and blob.data
        case "host":
            # One that has only been named in the configuration has nothing to keep.
            host = cluster.hosts.get(key)
            if host is None or not (host.report or host.address):
                return None
            return dump(
                _Host(report=host.report, address=host.address, incarnation=host.incarnation)
            )
        case "queue":
            return (state := cluster.queue_states.get(key)) and dump(state)
        case "object":
            object_kind, _, name = key.partition("/")
            return cluster.objects.get(object_kind, {}).get(name)
        case "member":
            return cluster.members.get(key)
        case "usage":
            return cluster.saved_usage.get(key)
        case "standby":
            return cluster.standbys.get(key)
        case "imported":
            return cluster.imported[key]
        case "authority":
            return cluster.authority
        case "token":
            return cluster.tokens.get(key)
        case "pool":
            return (pool := cluster.pools.get(key)) and dump(pool)
        case "pool_host":
            return (pool_host := cluster.pool_hosts.get(key)) and dump(pool_host)
        case "login":
            return cluster.logins.get(key)
        case "submit_key":
            return cluster.submit_keys.get(key)
        case "reservation":
            return (reservation := cluster.advance_reservations.get(key)) and dump(reservation)
        case "maintenance":
            return (maintenance := cluster.maintenance.get(key)) and dump(maintenance)
        case "last_id":
            return cluster.last_ids.get(key)
    assert_never(kind)


def _request_of(job: Job) -> Any:
    script, environment = job.script, job.environment
    record = _Job(
        spec=job.spec,
        script=script.blob.digest if script else "",
        script_delta=script.delta if script else b"",
        environment=environment.blob.digest if environment else "",
        environment_delta=environment.delta if environment else b"",
        items=job.items.blob.digest if job.items else "",
        owner=job.owner,
        submitted_at=job.submitted_at,
    )
    return dump(record)


def _members_of(group: PredecessorGroup) -> Any:
    record = _Group(
        owner=group.owner,
        ids=tuple(group.ids),
        parent=group.parent.key if group.parent else "",
        must_succeed=group.must_succeed,
    )
    return dump(record)


def _page_of(cluster: Cluster, key: str) -> Any:
    id, page = map(int, key.split("."))
    if (job := cluster.jobs.get(id)) is None or page not in job.pages:
        return None
    span = _span_of(page)
    record = _JobStateRecord(
        pending=tuple(job.pending_within(*span)),
        failed=tuple(job.failed_within(*span)),
        errors=tuple((task, job.errors[task]) for task in job.ids_among(job.errors, span)),
        attempts=tuple((task, job.attempts[task]) for task in job.ids_among(job.attempts, span)),
    )
    return dump(record)


def _span_of(page: int) -> TaskSet:
    return TaskSet((page * TASKS_PER_PAGE, (page + 1) * TASKS_PER_PAGE))


def _state_of(job: Job) -> Any:
    record = _JobStateRecord(
        pending=tuple(job.pending),
        holds={kind: tuple(tasks) for kind, tasks in job.holds.items()},
        errors=tuple(job.errors.items()),
        attempts=tuple(job.attempts.items()),
        predecessors=tuple(job.predecessors.listed),
        predecessor_groups=tuple(group.key for group in job.predecessors.groups),
        array_predecessors=tuple(job.array_predecessors),
        conditions=tuple(job.conditions.items()),
        dependency_error=job.dependency_error,
        skipped=job.skipped,
        checkpointed=tuple(job.checkpointed),
        broken_by=tuple(job.broken_by.items()),
        deferred=tuple(job.deferred),
        raised_resources=job.raised_resources,
        failed=tuple(job.failed),
    )
    return dump(record)


def restore(cluster: Cluster, records: Iterable[tuple[str, str, bytes]]) -> None:
    """Fills an empty cluster. Every host counts as down until it says hello."""
    packed: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
    for kind, key, body in records:
        packed[kind][key] = body

    def each(kind: str) -> Iterator[tuple[str, Any]]:
        return ((key, unpack(body)) for key, body in packed[kind].items())

    counters = unpack(packed["counters"][""])
    cluster.next_job_id, cluster.epoch = counters["next_job_id"], counters["epoch"]
    cluster.authority = unpack(packed["authority"][""])
    _fill(cluster.members, each("member"))
    _fill(cluster.imported, each("imported"))
    _fill(cluster.last_ids, each("last_id"))
    reservations = ((int(id), parse(AdvanceReservation, body)) for id, body in each("reservation"))
    _fill(cluster.advance_reservations, sorted(reservations, key=itemgetter(0)))
    _fill(cluster.maintenance, ((int(id), parse(Maintenance, b)) for id, b in each("maintenance")))
    _fill(cluster.standbys, ((key, Address(*body)) for key, body in each("standby")))
    for key, usage in each("usage"):
        project, _, user = key.partition("/")
        cluster.saved_usage[key] = cluster.fair_share_of(user, project).usage = usage
    _fill(cluster.tokens, ((key, Token(*body)) for key, body in each("token")))
    _fill(cluster.pools, ((key, parse(Pool, body)) for key, body in each("pool")))
    _fill(cluster.pool_hosts, ((key, parse(PoolHost, body)) for key, body in each("pool_host")))
    _fill(cluster.logins, ((key, Login(*body)) for key, body in each("login")))
    _fill(cluster.submit_keys, ((key, KeyedSubmission(*body)) for key, body in each("submit_key")))
    _fill(cluster.reply_cache, ((key, (cluster.uptime, body)) for key, body in each("receipt")))
    _fill(cluster.queue_states, ((key, parse(QueueState, body)) for key, body in each("queue")))
    for name, body in each("host"):
        host, kept = cluster.host(name), parse(_Host, body)
        host.report, host.address, host.incarnation = kept.report, kept.address, kept.incarnation
        host.down_since = cluster.uptime
        cluster.down_hosts.add(name)
    for name in cluster.pool_hosts:
        cluster.host(name).down_since = cluster.scaling.used_at[name] = cluster.uptime
    for digest, body in each("blob"):
        is_plain = isinstance(body, bytes)
        cluster.blobs.add(Blob(body if is_plain else body["data"], digest, not is_plain))
    _restore_jobs(cluster, packed["job"], packed["progress"], packed["predecessors"])
    for _, body in each("run"):
        record = parse(RunRecord, body)
        attach(cluster, Run(cluster.jobs[record.key.job], record))
    objects: Objects = {kind: {} for kind in KINDS}
    for key, attributes in each("object"):
        kind, _, name = key.partition("/")
        objects.setdefault(kind, {})[name] = attributes
    submitters = objects.get("submithost", {})
    promoted = () if _HOST_ROLES in counters else objects["adminhost"].keys() - submitters.keys()
    install(cluster, objects, resolve(objects))
    for job in cluster.jobs.values():
        count_bytes(cluster, job)
        await_start_time(cluster, job)
        refresh_job(cluster, job)
    cluster.effects.changed.clear()
    _tidy(cluster)
    if promoted:
        objects = objects | {"submithost": submitters | {name: {} for name in promoted}}
        install(cluster, objects, resolve(objects))


def _fill(table: SpooledDict[Key, Value], items: Iterable[tuple[Key, Value]]) -> None:
    for key, value in items:
        table[key] = value


def _restore_jobs(
    cluster: Cluster, requests: dict[str, bytes], states: dict[str, bytes], groups: dict[str, bytes]
) -> None:
    pages: dict[int, dict[int, _JobStateRecord]] = {}
    for key in [key for key in states if "." in key]:
        id, page = map(int, key.split("."))
        pages.setdefault(id, {})[page] = parse(_JobStateRecord, unpack(states.pop(key)))
    waiting = []
    for id in sorted(map(int, requests)):
        kept = parse(_Job, unpack(requests.pop(str(id))))
        state = parse(_JobStateRecord, unpack(states.pop(str(id))))
        user = kept.owner.user
        job = Job(
            id,
            kept.spec,
            kept.owner,
            kept.submitted_at,
            _stored(cluster, kept.script, kept.script_delta, user, "script"),
            _stored(cluster, kept.environment, kept.environment_delta, user, "environment"),
            _stored(cluster, kept.items, b"", user, "items"),
            broken_by=dict(state.broken_by) or NOTHING,
            deferred=TaskSet(state.deferred) or NO_TASKS,
            raised_resources=state.raised_resources,
            holds={kind: TaskSet(tasks) for kind, tasks in state.holds.items()} or NOTHING,
            conditions=dict(state.conditions) or NOTHING,
            dependency_error=state.dependency_error,
            skipped=state.skipped,
        )
        _restore_tasks(job, state, pages.get(id, {}))
        add_job(cluster, job)
        if job.has_failed:
            cluster.failing_jobs.add(id)
        if state.predecessors or state.array_predecessors or state.predecessor_groups:
            waiting.append((job, state))
    _restore_groups(cluster, {key: parse(_Group, unpack(body)) for key, body in groups.items()})
    for job, state in waiting:
        listed, by_task = (
            {id for id in ids if id in cluster.jobs}
            for ids in (state.predecessors, state.array_predecessors)
        )
        left = list(filter(None, map(cluster.predecessor_groups.get, state.predecessor_groups)))
        dependencies.set_predecessors(cluster, job, Predecessors(listed, left), by_task)


def _stored(cluster: Cluster, digest: str, delta: bytes, user: str, purpose: str) -> Stored | None:
    return (
        cluster.blobs.use(Stored(cluster.blobs[digest], delta), user, purpose) if digest else None
    )


def _restore_tasks(job: Job, state: _JobStateRecord, pages: dict[int, _JobStateRecord]) -> None:
    pending: EditableTasks = TaskSet(state.pending)
    failed: EditableTasks = TaskSet(state.failed)
    errors, attempts = dict(state.errors), dict(state.attempts)
    for number, page in sorted(pages.items()):
        start, stop = _span_of(number)
        pending = spliced(pending, start, stop, TaskSet(page.pending))
        failed = spliced(failed, start, stop, TaskSet(page.failed))
        for task in map(job.tasks.id_at, range(start, stop)):
            errors.pop(task, None)
            attempts.pop(task, None)
        errors.update(page.errors)
        attempts.update(page.attempts)
    job.pending, job.failed = frozen(pending), frozen(failed) or NO_TASKS
    job.errors, job.attempts = errors or NOTHING, attempts or NOTHING
    job.checkpointed = TaskSet(state.checkpointed) or NO_TASKS
    if pages:
        job.pages = set(pages)


def _restore_groups(cluster: Cluster, records: dict[str, _Group]) -> None:
    groups = {
        key: PredecessorGroup(
            key, kept.owner, {id for id in kept.ids if id in cluster.jobs}, None, kept.must_succeed
        )
        for key, kept in records.items()
    }
    for key, group in groups.items():
        group.parent = groups.get(records[key].parent)
        dependencies.add_group(cluster, group)


def _tidy(cluster: Cluster) -> None:
    """A spool that was merged with a backup may hold blobs and groups that no job needs.

    One of format 1 also holds every host that was ever removed.
    """
    forget_removed_hosts(cluster, cluster.hosts.keys())
    for blob in [blob for blob in cluster.blobs.values() if not blob.users]:
        cluster.blobs.set_aside(blob, cluster.uptime)
    for group in list(cluster.predecessor_groups.values()):
        for job in dependencies.drop_if_over(cluster, group):
            refresh_job(cluster, job)
        dependencies.drop_if_unused(cluster, group)
