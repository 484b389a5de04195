"""qsub and qresub: checks a new job, and queues it."""

from collections.abc import Mapping
from dataclasses import replace

from gridlite.errors import Denied, NotFound, OverQuota, Refusal
from gridlite.formats.reason_text import describe_reasons
from gridlite.gdi.messages.submit import Submit, Submitted
from gridlite.model.jobs import Caller, JobSpec
from gridlite.model.tasks import NO_TASKS
from gridlite.text import is_number
from gridlite_master.core.jobs import dependencies
from gridlite_master.core.jobs.memory_limit import (
    TRY_AGAIN_STATUS,
    check_bytes,
    count_bytes,
    size_of,
)
from gridlite_master.core.jobs.readiness import (
    add_job,
    await_start_time,
    refresh_job,
    tasks_changed,
)
from gridlite_master.core.requests.admission import (
    admit,
    check_path_hosts,
    check_privileges,
    warnings_about,
)
from gridlite_master.core.requests.configure import add_user
from gridlite_master.core.requests.reserved_jobs import check_fits_reservation
from gridlite_master.core.runs.dispatch import start_at_once
from gridlite_master.core.runs.retries import why_not_raised
from gridlite_master.core.scheduler.matching.capacity import MatchMode
from gridlite_master.core.scheduler.matching.hopeless import HopelessRequests
from gridlite_master.core.scheduler.matching.possible_hosts import pools_could_run
from gridlite_master.core.scheduler.matching.verify import could_run, reasons
from gridlite_master.core.state.acl import admits_user
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.job_names import is_named
from gridlite_master.core.state.jobs import NOTHING, CategoryKey, Job
from gridlite_master.core.state.predecessors import NO_PREDECESSORS, Predecessors

# With no max_jobs, so that a runaway script meets a refusal before the master runs out of memory.
MAX_JOBS = 2_000_000
_REASONS_IN_A_HINT = 5

# By the id of a job that is over, whether it succeeded.
Verdicts = Mapping[int, bool]


def submit(
    cluster: Cluster, caller: Caller, spec: JobSpec, request: Submit, verdicts: Verdicts = NOTHING
) -> Submitted:
    """`spec` is that of the request, checked."""
    _check_user(cluster, caller)
    spec = admit(cluster, caller, spec)
    check_privileges(cluster.config, caller, spec)
    check_path_hosts(cluster.config, spec)
    if spec.reservation:
        check_fits_reservation(cluster, caller, spec)
    reply = verify(cluster, CategoryKey.of(caller, spec), request.verify, request.strict, "")
    reply.advice = "\n".join(filter(None, [*warnings_about(cluster.config, spec), reply.advice]))
    if request.verify in ("v", "p"):
        return reply
    job = enqueue(cluster, caller, spec, "u" if request.hold else "", verdicts)
    reply.job = job.id
    notes = [reply.advice, job.dependency_error]
    if not (request.verify or request.strict or spec.immediate):
        notes += warnings_if_hopeless(cluster, job)
    if spec.retries and (why_not := why_not_raised(cluster, job)):
        notes.append(f"warning: as {why_not}, a task that passes a limit is not retried")
    reply.advice = "\n".join(filter(None, notes))
    if spec.immediate and not start_at_once(cluster, job):
        reply.turned_away = True
        why = _why_not(cluster, CategoryKey.of(caller, spec), MatchMode.CURRENT)
        if job.ready != job.pending:
            why = ["the job is held, or waits for a time or for other jobs"]
        elif pools_could_run(cluster, CategoryKey.of(caller, spec)):
            why = ["no host has room just now, and a pool starts one only for a job that waits"]
        reply.advice = "\n".join([*why[:_REASONS_IN_A_HINT], "to wait for a slot, add -now n"])
        job.pending, job.failed = NO_TASKS, job.pending
        tasks_changed(cluster, job, job.failed)
    return reply


def warnings_if_hopeless(cluster: Cluster, job: Job) -> list[str]:
    """Grid Engine lets such a job wait in silence. It is kept, as the cluster may change."""
    key = CategoryKey.of(job.owner, job.spec)
    if not (why := cluster.queue_index.cache(HopelessRequests).reasons(cluster, key)):
        return []
    return [
        f"warning: as the cluster is set up, job {job.id} can never run:",
        *(f"  {each}" for each in describe_reasons(why, key.hard_resources)),
        f"`gridlite why {job.id}` suggests a request that can; `qdel {job.id}` removes it",
    ]


def resubmit(cluster: Cluster, caller: Caller, spec: JobSpec, holds: str) -> Job:
    """The copy is the caller's own, whoever owns the original, and has none of its conditions."""
    spec = replace(spec, immediate=False, after_ok=(), after_fail=())
    _check_user(cluster, caller)
    if spec.transport:
        raise Refusal("an interactive job cannot be submitted again")
    spec = admit(cluster, caller, spec)
    check_privileges(cluster.config, caller, spec)
    if spec.reservation:
        check_fits_reservation(cluster, caller, spec)
    return enqueue(cluster, caller, spec, holds)


def enqueue(
    cluster: Cluster,
    owner: Caller,
    spec: JobSpec,
    holds: str,
    verdicts: Verdicts = NOTHING,
) -> Job:
    _check_job_limits(cluster, owner)
    check_bytes(cluster, owner.user, size_of(spec))
    whole, by_task = find_predecessors(cluster, owner.user, spec)
    conditions = _conditions(cluster, owner.user, spec, verdicts)
    if cluster.config.settings.enforce_user == "auto" and owner.user not in cluster.config.users:
        add_user(cluster, owner.user)
    job = Job(cluster.next_job_id, spec, owner, cluster.now)
    job.pending = tasks = job.own_tasks
    job.holds = dict.fromkeys(holds, tasks) or NOTHING
    job.skipped = job.tasks.size() - tasks.size()
    cluster.next_job_id += 1
    cluster.statistics.submitted += 1
    add_job(cluster, job)
    if whole or by_task or conditions:
        _await_predecessors(cluster, job, whole, by_task, conditions, verdicts)
    count_bytes(cluster, job)
    await_start_time(cluster, job)
    refresh_job(cluster, job)
    return job


def _await_predecessors(
    cluster: Cluster,
    job: Job,
    whole: Predecessors,
    by_task: set[int],
    conditions: dict[bool, Predecessors],
    verdicts: Verdicts,
) -> None:
    parts = whole, *conditions.values()
    listed = {id for part in parts for id in part.listed}
    groups = [group for part in parts for group in part.groups]
    dependencies.set_predecessors(cluster, job, Predecessors(listed, groups), by_task)
    job.conditions = {
        id: must_succeed
        for must_succeed, part in conditions.items()
        for id in part.listed
        if id not in cluster.failing_jobs
    } or NOTHING
    # Some results are known already: of jobs that are over, and of arrays with a failed task.
    for references, must_succeed in (job.spec.after_ok, True), (job.spec.after_fail, False):
        for name in references:
            if is_number(name) and int(name) not in cluster.jobs:
                known = {int(name): verdicts[int(name)]}
            else:
                known = dict.fromkeys(_failing_jobs_named(cluster, job.owner.user, name), False)
            for id, succeeded in known.items():
                if succeeded != must_succeed:
                    dependencies.break_condition(cluster, job, id, succeeded)


def _failing_jobs_named(cluster: Cluster, user: str, name: str) -> list[int]:
    if is_number(name):
        return [int(name)] if int(name) in cluster.failing_jobs else []
    jobs = (cluster.jobs[id] for id in sorted(cluster.failing_jobs))
    return [job.id for job in jobs if job.owner.user == user and is_named(name, job.spec.name)]


def verify(
    cluster: Cluster, category_key: CategoryKey, mode: str, strict: bool, subject: str
) -> Submitted:
    """Does what -w asks. `subject` goes before each reason."""
    if mode in ("", "n") and not strict:
        return Submitted()
    strict = strict or cluster.config.settings.is_on("STRICT_VERIFY")
    match_mode = (
        MatchMode.CURRENT
        if mode == "p"
        else MatchMode.EMPTY_CLUSTER
        if strict
        else MatchMode.STATIC
    )
    reply = Submitted()
    if not could_run(cluster, category_key, match_mode):
        why = _why_not(cluster, category_key, match_mode)
        if mode in ("v", "p"):
            lines = [f"{subject or f'Job {cluster.next_job_id}'} {each}" for each in why]
            raise Refusal("\n".join([*lines, "verification: no suitable queues"]))
        if mode != "w":
            raise Refusal("error: no suitable queues", "\n".join(why[:_REASONS_IN_A_HINT]))
        return Submitted(
            verdict="warning: no suitable queues", advice="\n".join(why[:_REASONS_IN_A_HINT])
        )
    if match_mode is MatchMode.STATIC and not could_run(
        cluster, category_key, MatchMode.EMPTY_CLUSTER
    ):
        why = _why_not(cluster, category_key, MatchMode.EMPTY_CLUSTER)[:_REASONS_IN_A_HINT]
        reply.advice = "\n".join(["warning: no host meets the request just now:", *why])
    if mode in ("v", "p"):
        reply.verdict = "verification: found suitable queue(s)"
    return reply


def _why_not(cluster: Cluster, category_key: CategoryKey, match_mode: MatchMode) -> list[str]:
    return describe_reasons(reasons(cluster, category_key, match_mode), category_key.hard_resources)


def find_predecessors(cluster: Cluster, user: str, spec: JobSpec) -> tuple[Predecessors, set[int]]:
    """The jobs of -hold_jid and of -hold_jid_ad. Names bind now, and to the user's own jobs."""
    whole = dependencies.bind(cluster, user, spec.hold_jobs) if spec.hold_jobs else NO_PREDECESSORS
    by_task = dependencies.named_jobs(cluster, user, spec.hold_arrays)
    for id in by_task:
        theirs, ours = cluster.jobs[id].spec.array, spec.array
        if not (theirs and ours):
            raise Refusal('Can only specify "-hold_jid_ad" option with an array job')
        if theirs.first != ours.first or abs(theirs.last - ours.last) >= max(
            theirs.step, ours.step
        ):
            raise Refusal(
                "This array job must have the same range of sub-tasks as the dependent array job "
                "specified with -hold_jid_ad",
                f"job {id} has the tasks {theirs}",
            )
    return whole, by_task


def _conditions(
    cluster: Cluster, user: str, spec: JobSpec, verdicts: Verdicts
) -> dict[bool, Predecessors]:
    """By whether they must succeed. Unlike with -hold_jid, an unknown job is a mistake."""
    for name in spec.after_ok + spec.after_fail:
        if is_number(name):
            is_known = int(name) in cluster.jobs or int(name) in verdicts
        else:
            is_known = dependencies.names_any_job(cluster, user, name)
        if not is_known:
            hint = "a job that has ended is named by its id"
            raise NotFound(f'job rejected: there is no job "{name}" to wait for', hint)
    asked = {True: spec.after_ok, False: spec.after_fail}
    if all(asked.values()):
        must_succeed, must_fail = (
            dependencies.named_jobs(cluster, user, names) | set(map(int, filter(is_number, names)))
            for names in asked.values()
        )
        if both := must_succeed & must_fail:
            raise Refusal(f"job rejected: job {min(both)} cannot both succeed and fail")
    return {ok: dependencies.bind(cluster, user, names, ok) for ok, names in asked.items() if names}


def _check_user(cluster: Cluster, caller: Caller) -> None:
    config = cluster.config
    least = config.settings_of("global")
    for kind, id, lowest in (
        ("user", caller.uid, least.min_uid),
        ("group", caller.gid, least.min_gid),
    ):
        if id < lowest:
            raise Denied(
                f"job rejected: your {kind} id {id} is lower than minimum {kind} id {lowest} "
                "of cluster configuration",
                f"submit as an ordinary user, or lower min_{kind[0]}id with `qconf -mconf`",
            )
    if not admits_user(config, config.settings.access, caller.user, caller.groups):
        raise Denied(f'job rejected: user "{caller.user}" has no access to the cluster')
    if config.settings.enforce_user == "true" and caller.user not in config.users:
        raise Denied(f'job rejected: the user "{caller.user}" does not exist', "see enforce_user")
    if config.settings.enforce_user == "auto" and caller.user not in config.users:
        project = config.settings.auto_user["default_project"]
        if project != "NONE" and project not in config.projects:
            hint = "an admin must add it, or change auto_user_default_project"
            raise Refusal(f'job rejected: the default project "{project}" does not exist', hint)


def _check_job_limits(cluster: Cluster, owner: Caller) -> None:
    settings = cluster.config.settings
    count, limit = cluster.jobs_per_user[owner.user], settings.max_u_jobs
    if 0 < limit <= count:
        raise OverQuota(
            f"job rejected: Only {limit} jobs are allowed per user (current job count: {count})",
            "try again when some have ended, or submit them as one array",
            TRY_AGAIN_STATUS,
        )
    count, limit = len(cluster.jobs), settings.max_jobs or MAX_JOBS
    if count >= limit:
        raise OverQuota(
            f"job rejected: Only {limit} jobs are allowed per cluster (current job count: {count})",
            "try again when some have ended",
            TRY_AGAIN_STATUS,
        )
