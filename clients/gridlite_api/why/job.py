"""Chooses what to say of a job, by its state, and words what its running tasks are doing."""

import os
import time
from collections.abc import Iterator

from gridlite.errors import Refusal
from gridlite.gdi.messages.history import Retries
from gridlite.gdi.messages.job_details import EXPLAIN_JOB, Explanation, RunSummary
from gridlite.gdi.messages.jobs import OfJob, TaskCounts
from gridlite.model.tasks import TaskSet, shortened
from gridlite.model.units import show_memory, show_size, show_time
from gridlite.text import counted, printable, some_of
from gridlite_api import outcomes
from gridlite_api.session import Session
from gridlite_api.why import array as why_array
from gridlite_api.why import ended as why_ended
from gridlite_api.why import waiting as why_waiting

_STATES = {
    "d": "It is being deleted.",
    "s": "It was suspended with `qmod -sj`; `qmod -usj` resumes it.",
    "S": "It is suspended because its queue is.",
    "T": "It is suspended because its host is over a suspend threshold.",
    "R": "This is not its first attempt.",
}


def explain(session: Session, id: int, task: int | None = None) -> list[str]:
    try:
        job = session.call(EXPLAIN_JOB, OfJob(job=id, task=task))
    except Refusal as refusal:
        # The master has only the records of a job that ran under another Grid Engine.
        if refusal.status != 2 or not (lines := list(_ended(session, id, task, None))):
            raise
        return [printable(line) for line in lines]
    return describe(session, job, task)


def describe(session: Session, job: Explanation, task: int | None) -> list[str]:
    return [printable(line) for line in _describe(session, job, task)]


def _describe(session: Session, job: Explanation, task: int | None) -> Iterator[str]:
    id = job.id
    retries = outcomes.retries_of(session, id) if job.counts.failed and not job.retry_of else None
    subject = f'Job {id if task is None else f"{id}.{task}"} ("{job.name}")'
    if is_summary := job.array and task is None:
        yield f"{subject} has {job.counts.size} tasks: {_counts(job.counts)}."
        yield from _failures(job, retries)
    elif job.runs or job.waiting:
        yield f"{subject} is {'running' if job.runs else 'waiting'}."
    for run in job.runs:
        yield from _running(run, f"Task {run.task}" if job.array else "It")
    records = []
    if is_summary or (job.waiting and job.waiting.has_run):
        ids = retries.jobs if retries and is_summary else [id]
        records = outcomes.records_of(session, ids, task if job.array else None)
    if job.waiting and job.waiting.has_run:
        yield from why_ended.describe_requeue(records)
    if job.waiting:
        yield from why_waiting.describe(job, job.waiting)
    if is_summary:
        yield from why_array.describe(session, job, records, retries)
    elif not (job.runs or job.waiting):
        later = list(_last_retry(session, retries, task)) if retries else []
        lines = _ended(session, id, task, job, was_retried=bool(later))
        yield from list(lines) or [f"{subject} did not run."]
        yield from later
    if job.retry_of:
        yield f"It is a retry of job {job.retry_of}: `gridlite why {job.retry_of}` sums them up."


def _counts(counts: TaskCounts) -> str:
    unfinished = f"{counts.waiting} waiting, {counts.running} running"
    return f"{unfinished}, {counts.succeeded} done, {counts.failed} failed"


def _failures(job: Explanation, retries: Retries | None) -> Iterator[str]:
    if retries and job.array:
        yield f"With its retries ({some_of(retries.jobs[1:])}): {_counts(retries.counts)}."
        spans = (each for span in retries.failed[:200] for each in job.array.select(span).ranges())
        if listed := shortened(job.array.describe(TaskSet.of(spans)), 200):
            yield f"Failed: {listed}. `gridlite retry {job.id} --only all` runs those again."
    elif job.counts.failed:
        yield f"Failed: {job.failed}. `gridlite retry {job.id}` runs those again."


def _ended(
    session: Session, id: int, task: int | None, job: Explanation | None, was_retried: bool = False
) -> Iterator[str]:
    records = outcomes.records_of(session, [id], task if job is None or job.array else None)
    if job is None and task is None and records:
        records = [each for each in records if each.task == records[-1].task]
    return why_ended.describe(session, records, job, was_retried)


def _last_retry(session: Session, retries: Retries, task: int | None) -> Iterator[str]:
    for id in reversed(retries.jobs[1:]):
        job = session.call(EXPLAIN_JOB, OfJob(job=id, task=task))
        if (
            job.runs
            or job.waiting
            or outcomes.records_of(session, [id], task if job.array else None)
        ):
            yield ""
            yield from _describe(session, job, task)
            return


def _running(run: RunSummary, subject: str) -> Iterator[str]:
    hosts = ", ".join(run.hosts[:5]) + (" and others" if run.hosts[5:] else "")
    text = f"{subject} has run on {hosts} for {show_time(max(0, time.time() - run.started_at))}"
    if run.ends_at:
        text += f", and has {show_time(max(0, run.ends_at - time.time()))} left"
    if usage := run.usage:
        text += f"; CPU {show_time(usage.cpu)}, virtual memory up to {show_memory(usage.maxvmem)}"
    yield text + "."
    if run.item:
        yield f"  item  {os.fsdecode(run.item)}"
    if usage and usage.peak_memory:
        seconds = time.time() - run.started_at
        busy = why_ended.slots_busy(usage.cpu, seconds, run.slots)
        yield f"  memory {show_size(usage.memory)} now, peak {show_size(usage.peak_memory)}; {busy}"
        if run.gpus and (usage.gpu_seconds or usage.gpu_memory):
            busy = f"{usage.gpu_seconds / max(seconds, 1):.1f} of {counted(run.gpus, 'GPU')} busy"
            yield f"  GPU memory peak {show_size(usage.gpu_memory)}; {busy}"
    state = run.state.replace("S", "") if run.subordinated_on else run.state
    yield from (words for letter, words in _STATES.items() if letter in state)
    if run.subordinated_on:
        yield (
            f"It is suspended until a slot is free on {', '.join(run.subordinated_on)}: "
            "a queue above its own has it in a slot-wise subordinate_list."
        )
    if run.requeue_reason:
        left = run.requeue_at and f" within {show_time(max(0, run.requeue_at - time.time()))}"
        yield f"It will be queued again{left or ''}: {run.requeue_reason}."
    if run.hosts_down:
        yield (
            f"The master has lost touch with {', '.join(run.hosts_down)}, where it may still run."
        )
