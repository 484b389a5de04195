"""Submitting jobs, and changing them."""

import json
from hashlib import sha256
from typing import Annotated, Self

from fastapi import APIRouter, Header, Query
from pydantic import Field, model_validator

from gridlite_web import shapes
from gridlite_web.auth import Reply, Who
from gridlite_web.operations import actions, submitting
from gridlite_web.routes.parameters import MAX_ID, Body, JobId, Options, Tasks, Word, Words

MAX_JOBS_AT_ONCE = 10_000

routes = APIRouter(tags=["jobs"])

SomeTasks = Annotated[Tasks | None, Query(description="Only these of an array's tasks")]
VariableName = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00=]+$")]


class NewJob(Body):
    """Give either `script` or `command`."""

    script: str | None = Field(None, min_length=1, description="Its text, with any #$ lines")
    command: Words | None = Field(None, min_length=1, description="A program and its arguments")
    arguments: Words = Field([])
    options: Options = ""
    name: Word | None = None
    cwd: Word | None = Field(None, description="Where it runs; by default your home")
    environment: dict[VariableName, Word] = Field({}, max_length=10_000)

    @model_validator(mode="after")
    def _has_one_thing_to_run(self) -> Self:
        if (self.script is None) == (self.command is None):
            raise ValueError("give either script or command")
        return self


class Alteration(Body):
    options: Options


class Retry(Body):
    options: Options = ""
    tasks: Tasks | None = None
    only: Words = Field([], description='Causes such as "memory" or "exit-2", or "all"')


class Action(Body):
    action: actions.JobVerb
    jobs: list[Annotated[int, Field(ge=1, le=MAX_ID)]] = Field(
        min_length=1, max_length=MAX_JOBS_AT_ONCE
    )


@routes.post("/jobs", response_model=shapes.Submitted, status_code=201)
async def submit_job(
    who: Who,
    job: NewJob,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=200)] = None,
) -> Reply[shapes.Submitted]:
    """`options` are those of qsub. For a day, a repeat with the same key gives the same job."""
    fields = job.model_dump()
    digest = sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
    answer = await who.run(submitting.submit, fields, idempotency_key, digest)
    answer.status_code = 201
    return answer


@routes.post("/jobs/check", response_model=shapes.Checked)
async def check_job(who: Who, job: NewJob) -> Reply[shapes.Checked]:
    """Tells what would become of the job, and submits nothing."""
    return await who.run(submitting.check, job.model_dump())


@routes.post("/jobs/actions", response_model=shapes.Results)
async def act_on_jobs(who: Who, asked: Action) -> Reply[shapes.Results]:
    """For many jobs at once. Each may fail by itself, so look at the results."""
    return await who.run(actions.act_on_jobs, asked.action, asked.jobs)


@routes.patch("/jobs/{id:job}", response_model=shapes.Results)
async def alter_job(who: Who, id: JobId, asked: Alteration) -> Reply[shapes.Results]:
    """`options` are those of qalter."""
    return await who.run(actions.alter, id, asked.options)


@routes.delete("/jobs/{id:job}", response_model=shapes.Results)
async def delete_job(who: Who, id: JobId, tasks: SomeTasks = None) -> Reply[shapes.Results]:
    return await who.run(actions.act_on_job, "delete", id, tasks)


@routes.post("/jobs/{id:job}/hold", response_model=shapes.Results)
async def hold_job(who: Who, id: JobId, tasks: SomeTasks = None) -> Reply[shapes.Results]:
    return await who.run(actions.act_on_job, "hold", id, tasks)


@routes.post("/jobs/{id:job}/release", response_model=shapes.Results)
async def release_job(who: Who, id: JobId, tasks: SomeTasks = None) -> Reply[shapes.Results]:
    return await who.run(actions.act_on_job, "release", id, tasks)


@routes.post("/jobs/{id:job}/clear", response_model=shapes.Results)
async def clear_job_error(who: Who, id: JobId, tasks: SomeTasks = None) -> Reply[shapes.Results]:
    """Lets a job in state Eqw try again."""
    return await who.run(actions.act_on_job, "clear", id, tasks)


@routes.post("/jobs/{id:job}/retry", response_model=shapes.Retried)
async def retry_job(who: Who, id: JobId, asked: Retry | None = None) -> Reply[shapes.Retried]:
    """Submits its failed tasks again, as a new job."""
    asked = asked or Retry.model_validate({})
    return await who.run(actions.retry, id, asked.options, asked.tasks, asked.only)
