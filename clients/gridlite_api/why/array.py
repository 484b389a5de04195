"""Sums up the tasks of an array that have ended: why some failed, and what they used."""

from collections.abc import Callable, Iterator
from operator import attrgetter

from gridlite.gdi.messages.history import Retries, TaskRecord
from gridlite.gdi.messages.job_details import EXPLAIN_JOB, Explanation
from gridlite.gdi.messages.jobs import OfJob
from gridlite.model import causes
from gridlite.model.tasks import TaskRange, TaskSet, shortened
from gridlite.model.units import show_size, show_time
from gridlite.text import counted
from gridlite_api import advice, outcomes
from gridlite_api.session import Session
from gridlite_api.why import ended as why_ended

CAUSES_SHOWN = 8
_SAMPLE_LINES = 5
_WORDS = {
    causes.MEMORY: "ran out of memory",
    causes.TIME: "ran out of time",
    causes.DELETED: "deleted",
    causes.LOST: "lost with a host",
    causes.NOT_STARTED: "could not be started",
}


def describe(
    session: Session, job: Explanation, records: list[TaskRecord], retries: Retries | None
) -> Iterator[str]:
    """With `retries`, the records are theirs too."""
    assert job.array
    ended = [record for record in outcomes.latest(records) if record.is_final]
    failed = ended
    if retries:  # one that is being retried has yet to fail
        left = TaskSet.of((span.first, span.last + 1) for span in retries.failed)
        failed = [record for record in ended if record.cause and left.has(record.task)]
    groups = outcomes.by_cause(failed)
    for cause, members in list(groups.items())[:CAUSES_SHOWN]:
        yield ""
        yield from _group(session, job, cause, members, len(groups) > 1)
    if rest := list(groups)[CAUSES_SHOWN:]:
        yield f"And {counted(len(rest), 'more cause')}: see `gridlite history {job.id} --failed`."
    if len(ran := [record for record in ended if record.host]) > 1:
        yield ""
        yield f"Of the {len(ran)} tasks that have run:"
        yield _spread("time", ran, attrgetter("seconds"), show_time)
        yield _spread("memory", ran, attrgetter("peak_memory"), show_size)
    # The CPU time of parallel tasks is in records of their own.
    if not any(record.pe_task for record in records):
        yield from why_ended.advise(job, ran)


def _group(
    session: Session, job: Explanation, cause: str, members: list[TaskRecord], has_others: bool
) -> Iterator[str]:
    assert job.array
    sample, count = members[0], outcomes.count_of(members)
    tasks = TaskSet.of(
        each for member in members[:200] for each in _positions(job.array, member).ranges()
    )
    listed = shortened(job.array.describe(tasks) + ",..." * bool(members[200:]), 60)
    what = _WORDS.get(cause) or cause.replace("exit-", "exited with ").replace("SIG", "died of SIG")
    yield f"{counted(count, 'task')} {what}: {listed}"
    its_job = job if sample.job == job.id else session.call(EXPLAIN_JOB, OfJob(job=sample.job))
    yield why_ended.headline(sample, its_job)
    yield from why_ended.details(session, sample, its_job, _SAMPLE_LINES)
    if (more := advice.larger_request(its_job, cause)) or has_others:
        yield f"To run them again: gridlite retry {job.id} --only {cause} {more}".rstrip()


def _positions(array: TaskRange, record: TaskRecord) -> TaskSet:
    return array.select(outcomes.span_of(record))


def _spread(
    what: str,
    records: list[TaskRecord],
    amount: Callable[[TaskRecord], float],
    show: Callable[[float], str],
) -> str:
    ordered = sorted(records, key=amount)
    median, worst = ordered[(len(ordered) - 1) // 2], ordered[-1]
    return (
        f"  {what:<8}median {show(amount(median))}, worst {show(amount(worst))} (task {worst.task})"
    )
