"""Requests that make and change jobs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from gridlite.errors import Refusal
from gridlite.gdi.checking import dump
from gridlite.gdi.requests import Alter, Delete, Modify, Selection, Submit
from gridlite_master.handlers.call import Call
from gridlite_master.state.rights import may_read
from gridlite_master.transitions import alter as altering
from gridlite_master.transitions import delete as deleting
from gridlite_master.transitions import modify as modifying
from gridlite_master.transitions import submit as submitting
from gridlite_master.transitions.selection import ADVICE, Answer, Chosen, choose


def submit(call: Call, request: Submit) -> object:
    return dump(submitting.submit(call.cluster, call.caller, request))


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
        copy = submitting.resubmit(cluster, caller, replace(spec, immediate=False), request.hold)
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
