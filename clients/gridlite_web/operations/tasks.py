"""An array's tasks, by what has become of them."""

from gridlite.errors import Refusal
from gridlite.gdi.messages.job_details import EXPLAIN_JOB
from gridlite.gdi.messages.jobs import LIST_TASKS, ListTasks, OfJob
from gridlite.gdi.messages.overview import SUMMARISE_JOB
from gridlite.model import causes
from gridlite.model.tasks import NO_TASKS, TaskRange, TaskSet
from gridlite_api import advice, outcomes
from gridlite_api.session import Session
from gridlite_web import shapes

_SUCCEEDED = "succeeded"
_NOT_FAILED = _SUCCEEDED, "running", "suspended", "waiting", "held", "error"


def task_map(session: Session, id: int) -> shapes.TaskMap:
    job = session.call(SUMMARISE_JOB, OfJob(job=id))
    if not (array := job.array):
        raise Refusal(f"job {id} is no array")
    family = outcomes.with_retries(session, id) if job.summary.failed else [id]
    spans: dict[str, list[TaskRange]] = {outcome: [] for outcome in _NOT_FAILED}
    for queued in session.pages(LIST_TASKS, ListTasks(jobs=tuple(family))):
        for group in queued.groups:
            spans[_word_for(group.state)] += group.tasks
    unfinished = _positions(array, [span for each in spans.values() for span in each])
    sets = {outcome: _positions(array, each) for outcome, each in spans.items()}
    # The history is long to read, and the usual array has had only successes.
    if job.summary.failed or job.retry_of:
        ended: dict[str, list[TaskRange]] = {}
        for record in outcomes.latest(outcomes.records_of(session, family)):
            ended.setdefault(record.cause or _SUCCEEDED, []).append(outcomes.span_of(record))
        sets |= {outcome: _positions(array, each) - unfinished for outcome, each in ended.items()}
    else:
        sets[_SUCCEEDED] = array.everything() - unfinished
    groups: list[shapes.TaskGroup] = [
        {
            "outcome": outcome,
            "has_failed": outcome not in _NOT_FAILED,
            "count": tasks.size(),
            "tasks": array.id_ranges(tasks),
            "retry_options": _retry_options(session, family[-1], outcome),
        }
        for outcome, tasks in sets.items()
        if tasks
    ]
    return {"array": array, "groups": groups}


def _retry_options(session: Session, id: int, outcome: str) -> str:
    if outcome not in causes.REQUESTS:
        return ""
    return advice.larger_request(session.call(EXPLAIN_JOB, OfJob(job=id)), outcome)


def _positions(array: TaskRange, spans: list[TaskRange]) -> TaskSet:
    return TaskSet.of(each for span in spans for each in array.select(span).ranges()) or NO_TASKS


def _word_for(letters: str) -> str:
    if "qw" in letters:
        return "error" if "E" in letters else "held" if "h" in letters else "waiting"
    return "suspended" if set(letters) & set("sST") else "running"
