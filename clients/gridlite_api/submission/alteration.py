"""Turns the options of a qalter or a qresub into the request for the master."""

from gridlite.errors import Refusal
from gridlite.formats.job_options.flag_table import flags_of
from gridlite.formats.job_options.request import Request
from gridlite.formats.job_options.values import items
from gridlite.gdi.messages.actions import AlterJobs, Target
from gridlite.model.environment import pack_environment


def alteration_of(
    command: str, request: Request, jobs: tuple[Target, ...], arguments: list[str] | None = None
) -> AlterJobs:
    changes = request.changes()
    if arguments is not None:
        changes["arguments"] = arguments
    if variables := request.passed_variables():
        changes["environment"] = pack_environment(variables)
    holds = request.switches.get("-h", "").replace(",", "")
    if not set(holds) <= set("uosUOSn"):
        raise Refusal(f'{command}: invalid hold list "{holds}"', flags_of("a")["-h"].help)
    alter = AlterJobs(
        jobs=jobs,
        users=tuple(items(request.switches.get("-u", ""))),
        changes=changes,
        context=tuple(request.context),
        hold="".join(kind for kind in holds if kind in "uos"),
        release="uos" if "n" in holds else "".join(filter(str.isupper, holds)).lower(),
        verify=request.verification(),
        strict="--strict" in request.switches,
    )
    if request.edits:
        alter.edits = request.pending_edits()
    return alter
