"""Listing jobs, and looking at one."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from gridlite.errors import Refusal
from gridlite.gdi.messages.job_details import Stream
from gridlite.gdi.messages.overview import JobState
from gridlite_web import shapes
from gridlite_web.auth import Reply, Who
from gridlite_web.live.job_index import Place, Search, SortKey
from gridlite_web.operations import jobs, paging, tasks
from gridlite_web.operations.summaries import job_document
from gridlite_web.routes.parameters import MAX_ID, MAX_TASK, Cursor, JobId, Limit, reply

MAX_SEARCH_WORDS = 5

routes = APIRouter(tags=["jobs"])


@routes.get("/jobs", response_model=shapes.Jobs)
async def list_jobs(
    who: Who,
    user: Annotated[str, Query(max_length=200, description="You by default; * for all")] = "",
    state: Annotated[list[JobState], Query(max_length=20)] = [],  # noqa: B006
    search: Annotated[
        str, Query(max_length=200, description="In id, name, user, project, host")
    ] = "",
    id: Annotated[list[int], Query(max_length=200)] = [],  # noqa: B006
    sort: SortKey = "id",
    order: Literal["asc", "desc"] = "desc",
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Reply[shapes.Jobs]:
    """Those that are queued, and those that ended lately."""
    if len(words := tuple(search.lower().split())) > MAX_SEARCH_WORDS:
        raise Refusal(f"a search may have {MAX_SEARCH_WORDS} words")
    after, index = _place(cursor, sort), await who.service.jobs.current()
    owner = None if user == "*" else user or who.user
    found = index.search(Search(owner, words, frozenset(state), sort, frozenset(id)))
    position, page = found.page(after, limit, order == "desc")
    is_last = position + len(page) == len(found.jobs)
    document: shapes.Jobs = {
        "jobs": [job_document(index.jobs.get(job.id, job)) for job in page],
        "total": len(found.jobs),
        "position": position,
        "states": dict(found.states),
        "next": None if is_last else paging.write_cursor(sort, *found.place_of(page[-1])),
    }
    return reply(document)


def _place(cursor: str | None, sort: SortKey) -> Place | None:
    if not cursor:
        return None
    kind = str if sort in ("name", "owner") else int
    match paging.read_cursor(cursor):
        case [key, value, int(id)] if key == sort and isinstance(value, kind):
            return value, id
    raise Refusal(*paging.BAD_CURSOR)


@routes.get("/jobs/{id:job}", response_model=shapes.JobInFull)
async def show_job(who: Who, id: JobId) -> Reply[shapes.JobInFull]:
    return await who.run(jobs.show, id)


@routes.get("/jobs/{id:job}/why", response_model=shapes.Why)
async def explain_job(
    who: Who,
    id: JobId,
    task: Annotated[int | None, Query(ge=1, le=MAX_TASK)] = None,
    brief: Annotated[bool, Query(description="Leaves out an array's running tasks")] = False,
) -> Reply[shapes.Why]:
    """Why it waits, how it is doing, or how it ended."""
    return await who.run(jobs.why, id, task, brief)


@routes.get("/jobs/{id:job}/output", response_model=shapes.Output)
async def read_output(
    who: Who,
    id: JobId,
    task: Annotated[int, Query(ge=1, le=MAX_TASK)] = 1,
    stream: Stream = "stdout",
    offset: Annotated[int, Query(ge=-MAX_ID, le=MAX_ID, description="Negative from the end")] = 0,
) -> Reply[shapes.Output]:
    """Up to 512 KiB. Ask again from `next`, until `is_over` comes with no text."""
    return await who.run(jobs.output, id, task, stream, offset)


@routes.get("/jobs/{id:job}/script", response_model=shapes.Script)
async def read_script(who: Who, id: JobId) -> Reply[shapes.Script]:
    """Once a job is over, its script is kept only if a task failed."""
    return await who.run(jobs.script, id)


@routes.get("/jobs/{id:job}/tasks", response_model=shapes.TaskMap)
async def map_tasks(who: Who, id: JobId) -> Reply[shapes.TaskMap]:
    """An array's tasks, by outcome."""
    return await who.run(tasks.task_map, id)


@routes.get("/jobs/{id:job}/usage", response_model=shapes.JobUsage)
async def show_usage(who: Who, id: JobId) -> Reply[shapes.JobUsage]:
    """Over time, for up to four of its tasks, as far as this server has seen them run."""
    return reply(who.service.usage.of_job(id))


@routes.get("/history", response_model=shapes.History)
async def list_history(
    who: Who,
    job: Annotated[int | None, Query(ge=1, le=MAX_ID, description="By default all yours")] = None,
    failed: bool = False,
    since: Annotated[float, Query(ge=0, le=MAX_ID)] = 0,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Reply[shapes.History]:
    """Every run that has ended, oldest first."""
    return await who.run(jobs.history, job, failed, since, cursor, limit)
