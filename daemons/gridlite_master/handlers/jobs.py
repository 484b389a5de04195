"""Requests that make and change jobs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from gridlite.errors import Refusal
from gridlite.gdi.checking import dump
from gridlite.gdi.requests import Alter, Delete, Modify, Retry, Selection, Submit
from gridlite.text import is_number
from gridlite_master.handlers.call import Call
from gridlite_master.state.rights import may_read
from gridlite_master.transitions import alter as altering
from gridlite_master.transitions import delete as deleting
from gridlite_master.transitions import modify as modifying
from gridlite_master.transitions import submit as submitting
from gridlite_master.transitions.admission import MAX_LIST
from gridlite_master.transitions.selection import ADVICE, Answer, Chosen, choose

NOTHING_TO_RETRY = 3


async def submit(call: Call, request: Submit) -> object:
    spec = request.spec
    named = {int(id) for id in (spec.after_ok + spec.after_fail)[: 2 * MAX_LIST] if is_number(id)}
    verdicts = {}
    # More of them may end while the spool is being asked.
    while ended := {id for id in named if id not in call.cluster.jobs}:
        named -= ended
        for id in ended:
            if summary := await call.summary_of(id):
                verdicts[id] = not summary.failed
    return dump(submitting.submit(call.master.engine.enter(), call.caller, request, verdicts))


async def retry(call: Call, request: Retry) -> object:
    """A new job with the tasks of the old one that failed."""
    old = await call.job(request.job)
    cluster, caller = call.master.engine.enter(), call.caller
    if caller.user != old.owner.user:
        raise Refusal(f"denied: job {old.id} is not yours")
    if not old.failed:
        raise Refusal(f"no task of job {old.id} has failed", status=NOTHING_TO_RETRY)
    changes: dict[str, object] = {"hold_jobs": (), "hold_arrays": (), **request.changes}
    spec = altering.changed_spec(cluster, caller, old, changes)
    resources = dict(old.spec.hard_resources) | dict(spec.hard_resources)
    spec = replace(spec, hard_resources=tuple(resources.items()))
    copy = submitting.resubmit(cluster, caller, spec, "", old.failed)
    tasks = old.tasks.describe(old.failed) if spec.array else ""
    return {"job": copy.id, "name": spec.name, "count": old.failed.size(), "tasks": tasks}


async def delete(call: Call, request: Delete) -> list[Answer]:
    def one(chosen: Chosen) -> Iterable[Answer]:
        return deleting.delete(call.cluster, call.caller, chosen, request.force)

    return await call.collect(_for_each(call, request, one))


async def alter(call: Call, request: Alter) -> list[Answer]:
    def one(chosen: Chosen) -> Iterable[Answer]:
        return altering.alter(call.cluster, call.caller, chosen, request)

    return await call.collect(_for_each(call, request, one))


async def resubmit(call: Call, request: Alter) -> list[Answer]:
    def one(chosen: Chosen) -> Iterable[Answer]:
        cluster, caller, original = call.cluster, call.caller, chosen.job
        if not may_read(cluster.site, caller, original):
            raise Refusal(f'denied: "{caller.user}" must be manager or owner to copy a job')
        altering.check_holds(cluster, caller, request.hold)
        spec = altering.changed_spec(
            cluster, caller, original, altering.changes_of(original, request)
        )
        copy = submitting.resubmit(cluster, caller, spec, request.hold)
        subject = f"job-array {copy.id}.{spec.array}" if spec.array else f"job {copy.id}"
        return [Answer(f'Your {subject} ("{spec.name}") has been submitted')]

    return await call.collect(_for_each(call, request, one))


async def modify(call: Call, request: Modify) -> list[Answer]:
    return await call.collect(modifying.modify(call.cluster, call.caller, request))


def _for_each(
    call: Call, selection: Selection, act: Callable[[Chosen], Iterable[Answer]]
) -> Iterator[Answer]:
    """One job's refusal does not keep the command from the others."""
    for chosen in choose(call.cluster, call.caller, selection):
        try:
            answers = list(act(chosen)) if isinstance(chosen, Chosen) else [chosen]
        except Refusal as refusal:
            answers = [Answer(refusal.message, refusal.status)]
            answers += [Answer(refusal.hint, ADVICE)] if refusal.hint else []
        yield from answers
