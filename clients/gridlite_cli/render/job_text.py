"""A job as `name: value` lines, for `qstat -j` and `qsub -verify`."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gridlite.gdi.messages.job_details import FailedTask, JobDetails, RunningTask
from gridlite.gdi.messages.jobs import UsageSoFar
from gridlite.model.jobs import JobSpec, unpack_environment
from gridlite.model.units import show_memory
from gridlite.text import printable
from gridlite_api.why.waiting import describe_start
from gridlite_cli.render.job_table import GIB, clock

# The variables that tell a job where it was submitted from, with their labels.
ORIGINS = {
    "SGE_O_HOME": "sge_o_home", "SGE_O_LOGNAME": "sge_o_log_name", "SGE_O_PATH": "sge_o_path",
    "SGE_O_SHELL": "sge_o_shell", "SGE_O_TZ": "sge_o_tz", "SGE_O_WORKDIR": "sge_o_workdir",
    "SGE_O_HOST": "sge_o_host", "SGE_O_MAIL": "",
}  # fmt: skip


class DescribedJob(NamedTuple):
    job: JobDetails
    tasks: list[RunningTask | FailedTask]


def describe_request(
    spec: JobSpec, job: JobDetails | None = None, with_binding: bool = True
) -> Iterator[str]:
    """A job that has not been submitted has only its `spec`."""
    parts = *_identity(spec, job), *_requests(spec, job), *_relations(spec, job, with_binding)
    for label, value in parts:
        if value or label == "owner":
            width = 23 if label == "parallel environment" else 28
            yield printable(f"{label + ': ':<{width}}{value}")


def describe(described: DescribedJob, with_binding: bool) -> Iterator[str]:
    job, tasks = described
    yield from describe_request(job.spec, job, with_binding)
    running = [task for task in tasks if isinstance(task, RunningTask)]
    for task in running:
        yield f"{'usage ' + format(task.task, '9') + ':':<28}{_usage(task.usage)}"
    for task in running if with_binding else ():
        cores = [f"{host}={','.join(map(str, ids))}" for host, ids in task.cores.items() if ids]
        yield f"{'binding ' + format(task.task, '7') + ':':<28}{' '.join(cores) or 'NONE'}"
    for task in (task for task in running if task.devices):
        held = (
            f"{name}={host}=({' '.join(ids)})"
            for host, granted in task.devices.items()
            for name, ids in granted.items()
        )
        yield f"{'resource map ' + format(task.task, '2') + ':':<28}{','.join(held)}"
    if (start := job.expected_start) and (start.time or start.is_reserved):
        yield f"{'expected start:':<28}{describe_start(start)}"
    for failed in tasks:
        if isinstance(failed, FailedTask):
            yield f"error reason {failed.task:10}:      {printable(failed.error)}"
    yield from scheduling_info(job.obstacles)


def scheduling_info(reasons: Iterable[str]) -> Iterator[str]:
    for position, reason in enumerate(reasons):
        yield f"{'' if position else 'scheduling info:':<28}{printable(reason)}"


def mail_list(spec: JobSpec, job: JobDetails | None) -> Sequence[str]:
    return spec.mail_to or ([f"{job.owner}@{job.host}"] if job else [])


def _identity(spec: JobSpec, job: JobDetails | None) -> Iterator[tuple[str, object]]:
    variables = unpack_environment(spec.environment)
    yield "job_number", job.id if job else "unassigned"
    yield "exec_file", job and f"job_scripts/{job.id}"
    yield "submission_time", job and _date(job.submitted_at)
    yield "deadline", _date(spec.deadline)
    yield "owner", job.owner if job else ""
    if job:
        yield from (("uid", str(job.uid)), ("group", job.group), ("gid", str(job.gid)))
    yield from ((label, variables.get(name)) for name, label in ORIGINS.items() if label)
    yield "execution_time", _date(spec.start_after)
    yield "account", spec.account
    yield "checkpoint_object", spec.checkpoint
    yield "checkpoint_attr", "".join(each for each in "smxr" if each in spec.checkpoint_when)
    yield "checkpoint_interval", spec.checkpoint_interval and f"{spec.checkpoint_interval} seconds"
    yield "cwd", spec.cwd


def _requests(spec: JobSpec, job: JobDetails | None) -> Iterator[tuple[str, object]]:
    own_variables = [
        pair for pair in unpack_environment(spec.environment).items() if pair[0] not in ORIGINS
    ]
    yield "stderr_path_list", _paths(spec.stderr)
    yield "reserve", spec.reserve and "y"
    yield "merge", spec.merge_streams and "y"
    yield "hard resource_list", _assignments(spec.hard_resources)
    yield "soft resource_list", _assignments(spec.soft_resources)
    yield "mail_options", "".join(sorted(set(spec.mail_events)))
    yield "mail_list", ",".join(to if "@" in to else f"{to}@NONE" for to in mail_list(spec, job))
    yield "notify", "TRUE" if spec.notify else "FALSE"
    yield "job_name", spec.name
    yield "stdout_path_list", _paths(spec.stdout)
    yield "stdin_path_list", _paths(spec.stdin)
    yield "priority", spec.priority
    yield "jobshare", str(spec.job_share)
    yield "hard_queue_list", ",".join(spec.hard_queues)
    yield "soft_queue_list", ",".join(spec.soft_queues)
    yield "restart", {None: "", True: "y", False: "n"}[spec.rerun]
    yield "shell_list", _paths(spec.shells, ":")
    yield "env_list", _assignments(own_variables)
    yield "job_args", ",".join(spec.arguments)
    yield "master hard queue_list", ",".join(spec.master_queues)
    yield "master hard resource_list", _assignments(spec.master_resources)
    yield "slave hard queue_list", ",".join(spec.slave_queues)
    yield "slave hard resource_list", _assignments(spec.slave_resources)
    yield "allocation_rule", spec.allocation_rule
    yield "master allocation_rule", spec.master_allocation_rule
    yield "slave allocation_rule", spec.slave_allocation_rule
    yield "job_class", spec.job_class
    yield "ar_id", spec.reservation
    yield "script_file", spec.command
    if spec.pe:
        ranges = (
            f"{low}-{high}" if high > low + 1 else ",".join(map(str, range(low, high + 1)))
            for low, high in spec.slot_ranges
        )
        yield "parallel environment", f"{spec.pe} range: {','.join(ranges)}"


def _relations(
    spec: JobSpec, job: JobDetails | None, with_binding: bool
) -> Iterator[tuple[str, object]]:
    yield "jid_predecessor_list (req)", ",".join(spec.hold_jobs)
    yield "jid_predecessor_list", job and ",".join(map(str, job.predecessors))
    yield "jid_successor_list", job and ",".join(map(str, job.successors))
    yield "ja_ad_predecessor_list (req)", ",".join(spec.hold_arrays)
    yield "ja_ad_predecessor_list", job and ",".join(map(str, job.array_predecessors))
    yield "ja_ad_successor_list", job and ",".join(map(str, job.array_successors))
    yield "override_tickets", spec.override_tickets
    yield "retries", spec.retries
    yield "retry_of", spec.retry_of
    yield "container", spec.container
    yield "project", spec.project
    yield "job-array tasks", spec.array
    yield "maximum concurrency", spec.task_concurrency
    yield "context", _assignments(spec.context)
    yield "after_ok", ",".join(spec.after_ok)
    yield "after_fail", ",".join(spec.after_fail)
    yield "binding", with_binding and (spec.binding or "NONE")
    kinds = {
        "immediate": spec.immediate,
        "qlogin": spec.transport == "qlogin",
        "qrsh": spec.transport == "rsh",
        "qrlogin": spec.transport == "rlogin",
        "binary": spec.binary,
        "noshell": not spec.use_shell,
    }
    yield "job_type", ",".join(kind for kind, holds in kinds.items() if holds) or "NONE"


def _date(moment: int | None) -> str:
    return time.ctime(moment) if moment else ""


def _paths(paths: Iterable[tuple[str, str]], between: str = ":NONE:") -> str:
    return ",".join(f"{host or 'NONE'}{between}{path}" for host, path in paths)


def _assignments(pairs: Iterable[tuple[str, str]]) -> str:
    return ",".join(f"{name}={value or 'NONE'}" for name, value in pairs)


def _usage(usage: UsageSoFar | None) -> str:
    usage = usage or UsageSoFar(cpu=0, mem=0, io=0, vmem=0, maxvmem=0)
    vmem, peak = (show_memory(size) if size else "N/A" for size in (usage.vmem, usage.maxvmem))
    return (
        f"cpu={clock(usage.cpu)}, mem={usage.mem / GIB:.5f} GB s, "
        f"io={usage.io / GIB:.5f} GB, vmem={vmem}, maxvmem={peak}"
    )
