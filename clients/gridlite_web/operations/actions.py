"""Acting on jobs, queues and hosts, as qdel, qalter, qmod and `gridlite retry` do."""

import os
from itertools import islice
from typing import Literal

from gridlite.errors import Denied, NotFound, Refusal
from gridlite.formats.action_text import describe_result
from gridlite.formats.job_options import values
from gridlite.formats.job_options.flag_table import flags_of
from gridlite.formats.job_options.request import Request
from gridlite.gdi.messages.actions import (
    ALTER,
    DELETE,
    QMOD,
    ActionReport,
    AlterJobs,
    Delete,
    Qmod,
    QmodVerb,
    Target,
)
from gridlite.model.causes import parse_cause
from gridlite.model.tasks import TaskRange
from gridlite_api import retrying
from gridlite_api.session import Session
from gridlite_api.submission.alteration import alteration_of
from gridlite_api.submission.sources import Reader
from gridlite_web import shapes
from gridlite_web.operations.submitting import words_of

JobVerb = Literal["hold", "release", "delete", "clear"]
_REFUSALS = {kind.code: kind for kind in (Denied, NotFound)}


def act_on_jobs(session: Session, verb: JobVerb, ids: list[int]) -> shapes.Results:
    """Each job has its own result, so one failure does not stop the rest."""
    return _results(_act(session, verb, tuple((str(id), None) for id in ids)))


def act_on_job(session: Session, verb: JobVerb, id: int, tasks: str | None) -> shapes.Results:
    return _all_or_refusal(_act(session, verb, _targets(id, tasks)))


def _targets(id: int, tasks: str | None) -> tuple[Target, ...]:
    spans: list[TaskRange | None] = [*values.task_list(tasks)] if tasks else [None]
    return tuple((str(id), span) for span in spans)


def _act(session: Session, verb: JobVerb, jobs: tuple[Target, ...]) -> ActionReport:
    if verb == "delete":
        return session.call(DELETE, Delete(jobs=jobs))
    if verb == "clear":
        return session.call(QMOD, Qmod(verb="clear", targets=jobs, of_jobs=True))
    hold, release = ("u", "") if verb == "hold" else ("", "u")
    return session.call(ALTER, AlterJobs(jobs=jobs, hold=hold, release=release))


def alter(session: Session, id: int, options: str | list[str]) -> shapes.Results:
    flags = {name: flag for name, flag in flags_of("a").items() if name not in ("-u", "-t")}
    os.chdir(_home())
    request = Request("qalter", flags, {**os.environ})
    given, stray = Reader("qalter", flags, flags).command_line(words_of(options))
    if stray:
        raise Refusal(f'"{stray[0]}" is not an option of qalter')
    request.apply(given)
    if not given or "-verify" in request.switches:
        raise Refusal("no job attribute modification requested")
    done = _all_or_refusal(
        session.call(ALTER, alteration_of("qalter", request, _targets(id, None)))
    )
    notes: list[shapes.Result] = [
        {"jobs": [id], "error": None, "message": text} for text in request.warnings
    ]
    return {"results": [*done["results"], *notes]}


def _home() -> str:
    """For options that name a file or a folder."""
    home = os.path.expanduser("~")
    return home if os.access(home, os.X_OK) else "/"


def retry(
    session: Session, id: int, options: str | list[str], tasks: str | None, only: list[str]
) -> shapes.Retried:
    given, stray = Reader("retry", retrying.FLAGS, retrying.FLAGS).command_line(words_of(options))
    if stray:
        raise Refusal(f'"{stray[0]}" is not an option', f"retry takes {retrying.TAKEN}")
    request = Request("retry", retrying.FLAGS, {**os.environ})
    spans, causes = values.task_list(tasks) if tasks else None, list(map(parse_cause, only))
    new = retrying.retry(session, id, request, lambda: request.apply(given), spans, causes)
    warnings = [*request.warnings, *new.advice.splitlines()]
    return {"id": new.job or None, "count": new.count, "warnings": warnings}


def act_on_queues(session: Session, verb: QmodVerb, pattern: str, drain: bool) -> shapes.Results:
    request = Qmod(verb=verb, targets=((pattern, None),), of_queues=True, drain=drain)
    return _all_or_refusal(session.call(QMOD, request))


def _results(report: ActionReport) -> shapes.Results:
    return {
        "results": [
            {
                "jobs": result.jobs,
                "error": result.error_code or None,
                "message": "\n".join(
                    line.text for line in islice(describe_result(report, result), 20)
                ),
            }
            for result in report.results
        ]
    }


def _all_or_refusal(report: ActionReport) -> shapes.Results:
    """If nothing could be done, that is the request's error."""
    results = _results(report)["results"]
    if results and all(each["error"] for each in results):
        raise _REFUSALS.get(results[0]["error"] or "", Refusal)(results[0]["message"])
    return {"results": results}
