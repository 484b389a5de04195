"""Makes the documents of `--json` and of the HTTP API. `shapes` has their types."""

import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from gridlite.gdi.messages.history import TaskRecord
from gridlite.gdi.messages.job_details import FailedTask, JobDetails, JobsWithReasons, RunningTask
from gridlite.gdi.messages.jobs import JobRow, UsageSoFar
from gridlite.gdi.messages.logins import LoginRow
from gridlite.gdi.messages.queues import HostRow, QueueRow, ResourceValue
from gridlite.model.environment import unpack_environment

if TYPE_CHECKING:
    from gridlite_api import shapes

SCHEMA = 1
Document = dict[str, object]


def job_document(row: JobRow) -> "shapes.JobRow":
    """The row must come from a request with `detail=True`."""
    tickets = row.tickets
    return {
        "id": row.id,
        "name": row.name,
        "owner": row.owner,
        "state": row.state,
        "priority": row.priority,
        "slots": row.slots,
        "project": row.project or None,
        "submitted_at": row.submitted_at,
        "started_at": row.time if row.grants else None,
        "tasks": [_span(text) for text in row.tasks.split(",") if text],
        "pe": row.pe or row.requested_pe or None,
        "queues": dict(row.grants),
        "resources": dict(row.hard_values),
        "devices": dict(row.devices),
        "predecessors": row.predecessors,
        "usage": _usage(row.usage),
        "tickets": {
            "total": tickets.total,
            "override": tickets.override,
            "functional": tickets.functional,
            "share_tree": tickets.share_tree,
        },
    }


def details_document(
    job: JobDetails, tasks: Iterable[RunningTask | FailedTask]
) -> "shapes.JobDetails":
    spec, start = job.spec, job.expected_start
    return {
        "id": job.id,
        "owner": job.owner,
        "group": job.group,
        "submitted_at": job.submitted_at,
        "predecessors": job.predecessors,
        "successors": sorted({*job.successors, *job.array_successors}),
        "name": spec.name or None,
        "command": spec.command or None,
        "cwd": spec.cwd or None,
        "project": spec.project or None,
        "pe": spec.pe or None,
        "array": spec.array,
        "arguments": spec.arguments,
        "environment": unpack_environment(spec.environment),
        "slot_ranges": spec.slot_ranges,
        "hard_queues": spec.hard_queues,
        "resources": {name: each.value for name, each in job.hard_values.items()},
        "tasks": list(map(_task, tasks)),
        "obstacles": job.obstacles,
        "expected_start": None
        if start is None
        else {
            "time": start.time,
            "is_reserved": start.is_reserved,
            "hosts": start.hosts,
            "unlimited_jobs": start.unlimited_jobs,
        },
    }


def task_document(record: TaskRecord) -> "shapes.EndedTask":
    devices: dict[str, dict[str, list[str]]] = {}
    for entry in filter(None, record.devices.split(",")):
        where, _, ids = entry.partition("=")
        name, _, host = where.partition("@")
        devices.setdefault(host, {})[name] = ids.split("+")
    return {
        "job": record.job,
        "name": record.name,
        "task": record.task or None,
        "tasks": _span(record.tasks) if record.tasks else None,
        "pe_task": record.pe_task or None,
        "item": os.fsdecode(record.item) or None,
        "outcome": record.cause or "ok",
        "is_final": record.is_final,
        "exit_status": record.exit_status if record.host else None,
        "reason": record.reason or None,
        "host": record.host or None,
        "started_at": record.started_at or None,
        "seconds": round(record.seconds, 3),
        "slots": record.slots,
        "cpu": round(record.cpu, 3),
        "peak_memory": record.peak_memory,
        "gpu_seconds": round(record.gpu_seconds, 3),
        "gpu_memory": record.gpu_memory,
        "devices": devices,
    }


def pending_reasons_document(group: JobsWithReasons) -> Document:
    return {"reasons": group.reasons, "jobs": group.jobs}


def queue_document(queue: QueueRow) -> "shapes.QueueInstance":
    return {
        "name": queue.name,
        "queue": queue.queue,
        "host": queue.host,
        "type": queue.type,
        "state": queue.state,
        "slots": queue.slots,
        "used": queue.used,
        "reserved": queue.reserved,
        "load": queue.load,
        "resources": _values(queue.resources),
    }


def host_document(host: HostRow) -> "shapes.Host":
    document = {"name": host.name, **host.load_values(), "resources": _values(host.resources)}
    return cast("shapes.Host", document)


def login_document(login: LoginRow) -> "shapes.Login":
    return {
        "id": login.id,
        "user": login.user,
        "kind": login.kind,
        "read_only": login.read_only,
        "label": login.label,
        "host": login.host,
        "made_at": login.made_at,
        "expires_at": login.expires_at,
    }


def _values(resources: Iterable[ResourceValue]) -> "shapes.Resources":
    return {each.name: each.value for each in resources}


def _span(text: str) -> list[int]:
    numbers = [int(number) for number in text.replace("-", ":").split(":")]
    return numbers if len(numbers) == 3 else [numbers[0], numbers[0], 1]


def _task(task: RunningTask | FailedTask) -> "shapes.RunningTask | shapes.TaskInError":
    if isinstance(task, FailedTask):
        return {"task": task.task, "error": task.error}
    return {
        "task": task.task,
        "started_at": task.started_at,
        "devices": task.devices,
        "cores": task.cores,
        "usage": _usage(task.usage),
    }


def _usage(usage: UsageSoFar | None) -> "shapes.Usage | None":
    if usage is None:
        return None
    return {
        "cpu": usage.cpu,
        "mem": usage.mem,
        "io": usage.io,
        "vmem": usage.vmem,
        "maxvmem": usage.maxvmem,
        "memory": usage.memory,
        "peak_memory": usage.peak_memory,
        "gpu_seconds": usage.gpu_seconds,
        "gpu_memory": usage.gpu_memory,
    }


def plain(value: Any) -> Any:
    """JSON has no infinity, and no bytes that are not UTF-8."""
    if isinstance(value, str):
        return (
            value
            if value.isascii()
            else value.encode(errors="surrogateescape").decode(errors="replace")
        )
    if isinstance(value, float):
        return None if not math.isfinite(value) else int(value) if value.is_integer() else value
    if isinstance(value, dict):
        return {plain(key): plain(each) for key, each in value.items()}
    return [*map(plain, value)] if isinstance(value, list | tuple) else value
