"""Requests about jobs that may be over, and so may need the history in the spool."""

from dataclasses import replace

from gridlite.errors import Denied, NotFound, Refusal
from gridlite.gdi.message import Page
from gridlite.gdi.messages.execd import READ_FILE, ReadOutput
from gridlite.gdi.messages.job_details import Explanation, Output, OutputReply
from gridlite.gdi.messages.jobs import AccountingEntry, ListAccounting, OfJob, TaskCounts
from gridlite.model.path_aliases import aliased
from gridlite.model.runs import RunKey
from gridlite_master.core.state.acl import may_read
from gridlite_master.core.state.jobs import Job
from gridlite_master.handlers.call import Call
from gridlite_master.runtime.head_output import read_on_head
from gridlite_master.views.explanation import explain


async def count_tasks(call: Call, request: OfJob) -> TaskCounts:
    return (await call.job(request.job)).counts()


async def explain_job(call: Call, request: OfJob) -> Explanation:
    job = await call.job(request.job)
    if request.task is not None:
        _check_task(job, request.task)
    return explain(call.cluster, job, request.task, may_read(call.cluster.config, call.caller, job))


async def read_output(call: Call, request: Output) -> OutputReply:
    """From the host on which the task runs or ran, or from the head if that host has gone."""
    job, task = await call.job(request.job), request.task
    spec = job.spec
    if not may_read(call.cluster.config, call.caller, job):
        raise Denied(f"denied: job {job.id} is not yours")
    if spec.transport:
        raise Refusal(f"job {job.id} is interactive: its output went to its qrsh")
    _check_task(job, task)
    # Before the file is read, so that nothing is missed of a task that ends meanwhile.
    is_over = not job.unfinished(*job.only(task))
    run = job.runs.get(task)
    host = run.master_grant.host if run else await _last_host(call, job, task) if is_over else ""
    if not host:
        return OutputReply(is_over=is_over, file=None)
    letter = "e" if request.stream == "stderr" and not spec.merge_streams else "o"
    paths = dict(spec.stderr if letter == "e" and not spec.one_log else spec.stdout)
    wanted = ReadOutput(
        key=run.key if run and spec.one_log else RunKey(job.id, task, 0),
        one_log=spec.one_log,
        owner=job.owner.user,
        min_uid=call.cluster.config.settings_of(host).min_uid,
        name=spec.name,
        is_array=bool(spec.array),
        cwd=aliased(spec.cwd, spec.path_aliases, host),
        path=paths.get(host) or paths.get("", ""),
        letter=letter,
        offset=request.offset,
    )
    if host in call.cluster.members:
        file = await call.master.ask_host(host, READ_FILE, wanted)
    else:
        file = await read_on_head(call.master, replace(wanted, ran_on=host))
    return OutputReply(is_over=is_over, file=file)


async def list_accounting(call: Call, request: ListAccounting) -> Page[AccountingEntry]:
    engine = call.master.engine
    owner = call.caller.user if request.owner == "$user" else request.owner
    if request.after is None:
        await engine.durable()
    items, after = await engine.read(
        lambda spool: spool.accounting(
            request.after or 0, request.job, request.name, owner, request.since
        )
    )
    return Page(items=items, next=after)


def _check_task(job: Job, task: int) -> None:
    if task not in range(job.tasks.first, job.tasks.last + 1, job.tasks.step):
        raise NotFound(f"job {job.id} has no task {task}", f"its tasks are {job.tasks}")


async def _last_host(call: Call, job: Job, task: int) -> str:
    await call.master.engine.durable()
    id = task if job.spec.array else 0
    return await call.master.engine.read(lambda spool: spool.last_host(job.id, id))
