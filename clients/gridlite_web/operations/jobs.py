"""Looking at one job, and at the history."""

import codecs
import os
from itertools import islice

from gridlite.gdi.messages.history import LIST_HISTORY, READ_SCRIPT, ListHistory, TaskRecord
from gridlite.gdi.messages.job_details import (
    DESCRIBE_JOBS,
    EXPLAIN_JOB,
    READ_OUTPUT,
    DescribeJobs,
    JobDetails,
    Output,
    Stream,
)
from gridlite.gdi.messages.jobs import OfJob
from gridlite.gdi.messages.overview import SUMMARISE_JOB
from gridlite_api import documents, outcomes
from gridlite_api.session import Session
from gridlite_api.why import waiting
from gridlite_api.why.job import describe
from gridlite_web import shapes
from gridlite_web.operations import paging
from gridlite_web.operations.summaries import job_document

MAX_TASKS_SHOWN = 200


def show(session: Session, id: int) -> shapes.JobInFull:
    job = session.call(SUMMARISE_JOB, OfJob(job=id))
    details = None
    if not job.summary.ended_at:
        described = session.pages(DESCRIBE_JOBS, DescribeJobs(jobs=(str(id),)))
        if isinstance(first := next(described, None), JobDetails):
            tasks = (each for each in described if not isinstance(each, JobDetails))
            details = documents.details_document(first, islice(tasks, MAX_TASKS_SHOWN))
    retries = outcomes.retries_of(session, id) if job.summary.failed else None
    return {
        "job": job_document(job.summary),
        "array": job.array,
        "request": dict(job.resources),
        "retry_of": job.retry_of or None,
        "retries": retries.jobs[1:] if retries and not job.retry_of else [],
        "details": details,
    }


def why(session: Session, id: int, task: int | None, brief: bool) -> shapes.Why:
    job = session.call(EXPLAIN_JOB, OfJob(job=id, task=task))
    if brief and job.array and task is None:
        job.runs = []
    pending = job.waiting
    start = pending.expected_start if pending else None
    return {
        "lines": describe(session, job, task),
        "can_ever_run": not pending or pending.can_ever_run,
        "expected_start": start.time if start else None,
        "remedies": [
            {
                "description": waiting.describe_changes(changes),
                "options": waiting.options_for(job, changes),
            }
            for changes in (pending.remedies if pending else ())
        ],
    }


def output(session: Session, id: int, task: int, stream: Stream, offset: int) -> shapes.Output:
    reply = session.call(READ_OUTPUT, Output(job=id, task=task, stream=stream, offset=offset))
    if not (file := reply.file) or file.data is None:
        path = file.path if file else None
        return {"path": path, "text": None, "next": 0, "is_over": reply.is_over}
    # A character that is cut in two is left for the next part.
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(file.data, final=reply.is_over and len(file.data) < 4)
    following = file.next - len(decoder.getstate()[0])
    return {"path": file.path, "text": text, "next": following, "is_over": reply.is_over}


def script(session: Session, id: int) -> shapes.Script:
    kept = session.call(READ_SCRIPT, OfJob(job=id))
    return {"path": kept.path or None, "text": os.fsdecode(kept.text)}


def history(
    session: Session, job: int | None, failed: bool, since: float, cursor: str | None, limit: int
) -> shapes.History:
    def is_wanted(record: TaskRecord) -> bool:
        return bool(record.cause) or not failed

    request = ListHistory(job=job, since=since)
    records, following = paging.page(session, LIST_HISTORY, request, cursor, limit, is_wanted)
    return {"tasks": list(map(documents.task_document, records)), "next": following}
