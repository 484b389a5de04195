"""Requests that make and change jobs."""

import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import replace

from gridlite.errors import Busy, Denied, OutOfService, Refusal
from gridlite.gdi.codec import parse
from gridlite.gdi.messages.actions import (
    ActionReport,
    ActionResult,
    AlterJobs,
    Delete,
    Qmod,
    Selection,
    append_result,
)
from gridlite.gdi.messages.submit import Retried, Retry, Submit, SubmitOnce, Submitted
from gridlite.model.jobs import JobSpec
from gridlite.model.tasks import TaskRange, TaskSet
from gridlite.text import is_number, some_of
from gridlite_master.core.jobs.accounting import note_retry
from gridlite_master.core.requests import alter as altering
from gridlite_master.core.requests import delete as deleting
from gridlite_master.core.requests import job_classes
from gridlite_master.core.requests import qmod as modifying
from gridlite_master.core.requests import submit as submitting
from gridlite_master.core.requests.admission import MAX_CHOSEN_RANGES, MAX_LIST
from gridlite_master.core.requests.job_selection import Chosen, choose
from gridlite_master.core.requests.list_edits import with_whole_lists
from gridlite_master.core.requests.retry import MAX_RETRIES_OF_A_JOB, Attempts, resume_successors
from gridlite_master.core.state.acl import may_read
from gridlite_master.core.state.jobs import Job
from gridlite_master.core.state.logins import KeyedSubmission
from gridlite_master.handlers import audit, verification
from gridlite_master.handlers.call import SLICE_SECONDS, Call

NOTHING_TO_RETRY = 3


async def submit(call: Call, request: Submit) -> Submitted:
    asked = parse(JobSpec, request.spec)
    if asked.retry_of:
        raise Refusal("job rejected: only `gridlite retry` makes a retry")
    derived, request = job_classes.derive(call.cluster, call.caller, asked, request)
    async with verification.new_job(call, derived, request) as passed:
        if passed.spec.job_class != derived.job_class:  # the verifier has chosen a class
            spec, request = job_classes.derive(
                call.cluster, call.caller, passed.spec, passed.request
            )
            passed = passed._replace(spec=spec, request=request)
        spec = await _following_retries(call, passed.spec) if passed.spec.after_ok else passed.spec
        verdicts = await _verdicts(call, spec)
        with call.transaction() as cluster:
            passed.take_id(cluster)
            reply = submitting.submit(cluster, call.caller, spec, passed.request, verdicts)
    if passed.id or derived.job_class:
        now = {name: getattr(passed.spec, name) for name in ("name", "array", "immediate")}
        reply.corrections = {name: now[name] for name in now if now[name] != getattr(asked, name)}
    return reply


async def submit_once(call: Call, request: SubmitOnce) -> Submitted:
    key, in_use = f"{call.caller.user} {request.key}", call.master.submit_keys_in_use
    if key in in_use:
        raise Busy("a job with this key is being verified")
    if first := call.cluster.submit_keys.get(key):
        if first.digest != request.digest:
            raise Refusal(f"this key was used for another request, which made job {first.job}")
        return Submitted(job=first.job, is_repeat=True)
    in_use.add(key)
    try:
        reply = await submit(call, request.submit)
    finally:
        in_use.remove(key)
    # With no await since the job was added, the two reach the disk in one commit.
    if reply.job and not reply.turned_away:
        with call.transaction() as cluster:
            cluster.submit_keys[key] = KeyedSubmission(cluster.now, request.digest, reply.job)
    return reply


async def _following_retries(call: Call, spec: JobSpec) -> JobSpec:
    """In --after-ok, a job whose failed tasks have all been retried gives way to its retries."""
    names = list(spec.after_ok[MAX_LIST:])
    for name in spec.after_ok[:MAX_LIST]:
        is_over = is_number(name) and int(name) not in call.cluster.jobs
        summary = await call.summary_of(int(name)) if is_over else None
        if summary and summary.failed:
            attempts = await call.attempts(await call.job(int(name)))
            if attempts.may_yet_succeed(call.cluster):
                names += (str(job.id) for job in attempts.queued(call.cluster))
                continue
        names.append(name)
    return replace(spec, after_ok=tuple(names))


async def _verdicts(call: Call, spec: JobSpec) -> dict[int, bool]:
    """Of the jobs that are over among those on whose result it depends."""
    named = {int(id) for id in (spec.after_ok + spec.after_fail)[: 2 * MAX_LIST] if is_number(id)}
    verdicts = {}
    # More of them may end while the spool is being asked.
    while ended := {id for id in named if id not in call.cluster.jobs}:
        named -= ended
        for id in ended:
            if summary := await call.summary_of(id):
                verdicts[id] = not summary.failed
    return verdicts


async def _queue_copy(call: Call, spec: JobSpec, holds: str) -> Job:
    if spec.job_class:
        job_classes.class_for(call.cluster, call.caller, spec)
    async with verification.new_job(call, spec, Submit(spec={}, hold="u" in holds)) as passed:
        if spec.retry_of and passed.spec.array != spec.array:
            raise Refusal("the verifier changes the job's tasks", "submit the job anew")
        holds = holds.replace("u", "") + "u" * passed.request.hold
        with call.transaction() as cluster:
            passed.take_id(cluster)
            return submitting.resubmit(cluster, call.caller, passed.spec, holds)


async def retry(call: Call, request: Retry) -> Retried:
    old, caller = await call.job(request.job, whole=True), call.caller
    if caller.user != old.owner.user:
        raise Denied(f"denied: job {old.id} is not yours")
    if not old.failed:
        raise Refusal(f"no task of job {old.id} has failed", status=NOTHING_TO_RETRY)
    attempts = await call.attempts(old)
    if len(attempts.retries) >= MAX_RETRIES_OF_A_JOB:
        raise Refusal(f"job {old.id} has had {MAX_RETRIES_OF_A_JOB} retries", "submit it anew")
    if not (failed := _tasks_to_retry(old, attempts, request.tasks)):
        with call.transaction() as cluster:
            resumed, _ = resume_successors(cluster, attempts)
        if not resumed:
            raise Refusal(f"no such task of job {old.id} is left to retry", status=NOTHING_TO_RETRY)
        return Retried(job=0, name="", count=0, tasks="", resumed=resumed[:MAX_LIST])
    changes: dict[str, object] = {"hold_jobs": (), "hold_arrays": (), **request.changes}
    added = parse(JobSpec, {"name": "", **request.changes}).hard_resources
    changes["hard_resources"] = old.spec.hard_resources + added
    spec = altering.changed_spec(call.cluster, caller, old, changes)
    spec = replace(
        spec,
        script=request.script or spec.script,
        chosen_tasks=tuple(failed) if spec.array else (),
        retry_of=old.spec.retry_of or old.id,
    )
    notes = []
    if failed - attempts.outstanding():
        others = some_of([job.id for job in attempts.retries if job.id != old.id])
        notes.append(f"warning: some of these tasks have been retried already, in job {others}")
    attempts.retries.append(copy := await _queue_copy(call, spec, ""))
    with call.transaction() as cluster:
        note_retry(cluster, copy, is_chosen=request.tasks is not None)
        resumed, still_stuck = resume_successors(cluster, attempts)
    return Retried(
        job=copy.id,
        name=copy.spec.name,
        count=failed.size(),
        tasks=old.tasks.describe(failed) if spec.array else "",
        resumed=resumed[:MAX_LIST],
        still_stuck=still_stuck[:MAX_LIST],
        advice="\n".join(notes + submitting.warnings_if_hopeless(call.cluster, copy)),
    )


def _tasks_to_retry(old: Job, attempts: Attempts, wanted: tuple[TaskRange, ...] | None) -> TaskSet:
    """The first release ran all again each time, and so do we until the user begins to choose."""
    if wanted is None:
        return old.failed & attempts.outstanding() if attempts.is_chosen else old.failed
    if not all(0 < first <= last and step > 0 for first, last, step in wanted):
        raise Refusal("a range of tasks is malformed")
    failed = old.failed & attempts.outstanding()
    if (
        sum(min(span.size(), old.tasks.size()) for span in wanted if span.step > 1)
        > MAX_CHOSEN_RANGES
    ):
        raise Refusal(f"the ranges with a step have over {MAX_CHOSEN_RANGES} tasks")
    return failed & TaskSet.of(each for span in wanted for each in old.tasks.select(span).ranges())


@audit.logged
async def delete(call: Call, request: Delete) -> ActionReport:
    def one(chosen: Chosen) -> Iterator[ActionResult]:
        call.owners[chosen.job.id] = chosen.job.owner.user
        return deleting.delete_in_steps(call.cluster, call.caller, chosen, request.force)

    return await call.collect(_for_each(call, request, one))


@audit.logged
async def alter(call: Call, request: AlterJobs) -> ActionReport:
    def one(chosen: Chosen) -> list[ActionResult]:
        whole = with_whole_lists(call.cluster.config, chosen.job, request)
        return altering.alter(call.cluster, call.caller, chosen, whole)

    async def one_verified(chosen: Chosen) -> list[ActionResult]:
        whole = with_whole_lists(call.cluster.config, chosen.job, request)
        verified = await verification.alteration(call, chosen.job, whole)
        with call.transaction() as cluster:
            return altering.alter(cluster, call.caller, chosen, verified)

    if (request.changes or request.edits or request.context) and verification.settings_of(call):
        return await _one_by_one(call, request, one_verified)
    return await call.collect(_for_each(call, request, one))


async def resubmit(call: Call, request: AlterJobs) -> ActionReport:
    async def one(chosen: Chosen) -> list[ActionResult]:
        cluster, caller, original = call.cluster, call.caller, chosen.job
        if not may_read(cluster.config, caller, original):
            raise Denied(f'denied: "{caller.user}" must be manager or owner to copy a job')
        altering.check_holds(cluster, caller, request.hold)
        changes = altering.changes_of(original, with_whole_lists(cluster.config, original, request))
        spec = altering.changed_spec(cluster, caller, original, changes)
        if spec.retry_of:  # a copy has the whole range
            spec = replace(spec, retry_of=0, chosen_tasks=())
        copy = await _queue_copy(call, spec, request.hold)
        name, span = copy.spec.name, copy.spec.array
        return [ActionResult(outcome="resubmitted", jobs=[copy.id], name=name, span=span)]

    return await _one_by_one(call, request, one)


@audit.logged
async def modify(call: Call, request: Qmod) -> ActionReport:
    return await call.collect(modifying.modify(call.cluster, call.caller, request))


async def _one_by_one(
    call: Call, selection: Selection, act: Callable[[Chosen], Awaitable[list[ActionResult]]]
) -> ActionReport:
    """`_for_each`, for what may wait for the verifier. If that is broken, the rest is not tried."""
    report = ActionReport(user=call.caller.user, host=call.caller.host, results=[])
    slice_ends = time.monotonic() + SLICE_SECONDS
    for chosen in choose(call.cluster, call.caller, selection):
        # Not after the last job, whose change must reach the disk together with the reply.
        if time.monotonic() > slice_ends:
            await call.master.fair_queue.acquire(call.caller.user)
            slice_ends = time.monotonic() + SLICE_SECONDS
        if isinstance(chosen, Chosen) and chosen.job.id not in call.cluster.jobs:
            continue
        try:
            results = await act(chosen) if isinstance(chosen, Chosen) else [chosen]
        except Refusal as refusal:
            results = [ActionResult.of_refusal(refusal)]
            if isinstance(refusal, OutOfService | Busy):
                report.results += results
                break
        for result in results:
            append_result(report.results, result)
    return report


def _for_each(
    call: Call, selection: Selection, act: Callable[[Chosen], Iterable[ActionResult]]
) -> Iterator[ActionResult]:
    """One job's refusal does not keep the command from the others."""
    for chosen in choose(call.cluster, call.caller, selection):
        try:
            yield from act(chosen) if isinstance(chosen, Chosen) else [chosen]
        except Refusal as refusal:
            yield ActionResult.of_refusal(refusal)
