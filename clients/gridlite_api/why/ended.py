"""Puts into words how one task ended."""

import os
from collections.abc import Iterator, Sequence

from gridlite.errors import Refusal
from gridlite.gdi.messages.history import TaskRecord
from gridlite.gdi.messages.job_details import READ_OUTPUT, Explanation, Output
from gridlite.model import causes
from gridlite.model.units import show_memory, show_time
from gridlite.text import counted, signal_name
from gridlite_api import advice
from gridlite_api.session import Session

TAIL_LINES = 10
TAIL_BYTES = 4096
# A smaller peak is not shown: it explains no failure, and may be only that of the job's shell.
NOTABLE_BYTES = 32 << 20
_PE_TASKS_SHOWN = 5
_EXIT_MEANINGS = {126: "a program could not be run", 127: "a command was not found"}


def describe(
    session: Session, records: Sequence[TaskRecord], job: Explanation | None, was_retried: bool
) -> Iterator[str]:
    """`records` are those of one task of one job. `job` is None for another Grid Engine's."""
    runs = [each for each in records if not each.pe_task]
    if not runs:
        return
    record = runs[-1]
    pe_tasks = _pe_tasks_of_last_run(records)
    record = record._replace(cpu=record.cpu + sum(each.cpu for each in pe_tasks))
    yield headline(record, job)
    if record.host and len(runs) > 1:
        yield f"That was its attempt number {len(runs)}."
    yield from details(session, record, job)
    failed = [each for each in pe_tasks if each.cause]
    if failed:
        yield f"Of its {counted(len(pe_tasks), 'parallel task')}, {len(failed)} failed, first:"
    yield from (f"  {each.pe_task} {_result(each)}" for each in failed[:_PE_TASKS_SHOWN])
    if job and not was_retried and (more := advice.larger_request(job, record.cause)):
        yield f"To try again with more: gridlite retry {_label(record, job)} {more}"
    yield from advise(job, [record])


def _pe_tasks_of_last_run(records: Sequence[TaskRecord]) -> list[TaskRecord]:
    ends = [at for at, each in enumerate(records) if not each.pe_task]
    return [each for each in records[ends[-2] if ends[1:] else 0 :] if each.pe_task]


def advise(job: Explanation | None, records: Sequence[TaskRecord]) -> Iterator[str]:
    return (f"Advice: {each}" for each in (advice.smaller_requests(job, records) if job else ()))


def _label(record: TaskRecord, job: Explanation | None) -> str:
    is_task = record.task and (job is None or job.array)
    return f"{record.job}.{record.task}" if is_task else str(record.job)


def headline(record: TaskRecord, job: Explanation | None) -> str:
    return f'Job {_label(record, job)} ("{record.name}") {_result(record)}.'


def details(
    session: Session, record: TaskRecord, job: Explanation | None, lines: int = TAIL_LINES
) -> Iterator[str]:
    if record.item:
        yield f"  item  {os.fsdecode(record.item)}"
    if record.host:
        yield from _usage(record, job)
    if job and record.host and record.cause:
        yield from _stderr_tail(session, record.job, record.task or 1, lines)


def describe_requeue(records: Sequence[TaskRecord]) -> Iterator[str]:
    """For a job that waits again: why it was last taken off its host, if it was."""
    for record in reversed(records):
        if not (record.is_final or record.cause in (causes.NOT_STARTED, "exit-100")):
            subject = f"Task {record.task}" if record.task else "It"
            ran = f"{show_time(record.seconds)} on {record.host}"
            why = record.reason or f"it {_result(record).replace(f' on {record.host}', '')}"
            yield f"{subject} was queued again after {ran}: {why}."
            return


def _result(record: TaskRecord) -> str:
    status, where = record.exit_status, f"on {record.host}"
    if not record.host:
        return "was deleted before it started"
    if record.reason:
        return f"failed {where}: {record.reason}"
    if record.cause.startswith("SIG"):
        return f"was killed by {record.cause} {where}"
    if not record.cause:
        return f"succeeded {where}"
    if not record.cause.startswith("exit-"):
        return f"failed {where} ({record.cause})"
    meaning = _EXIT_MEANINGS.get(status)
    if 128 < status < 160:
        meaning = f"a program in it died of {signal_name(status - 128)}"
    return f"exited with status {status} {where}" + (
        f", which usually means that {meaning}" if meaning else ""
    )


def _usage(record: TaskRecord, job: Explanation | None) -> Iterator[str]:
    limits, slots = job.limits if job else {}, record.slots
    memory = min((name for name in ("h_rss", "m_mem_free") if limits.get(name)), default="h_rss")
    for what, used, limit, show in (
        ("time", record.seconds, "h_rt", show_time),
        ("CPU time", record.cpu, "h_cpu", show_time),
        ("memory", record.peak_memory, memory, show_memory),
        ("virtual memory", record.maxvmem, "h_vmem", show_memory),
    ):
        line = f"  {what:<15}{show(used):>10}"
        if job and limit in limits:
            is_per_slot = slots > 1 and limit not in ("h_rt", *job.taken_once)
            line += f" of {limit}={show(limits[limit])}{' for each slot' * is_per_slot}"
        elif what != "time" and used < (1 if what == "CPU time" else NOTABLE_BYTES):
            continue
        yield line + (f", {slots_busy(used, record.seconds, slots)}" if what == "CPU time" else "")
    if record.devices:
        yield f"  {'devices':<15}{record.devices}"
    if record.gpu_memory or record.gpu_seconds:
        yield f"  {'GPU time':<15}{show_time(record.gpu_seconds):>10}"
        yield f"  {'GPU memory':<15}{show_memory(record.gpu_memory):>10}"


def slots_busy(cpu: float, seconds: float, slots: int) -> str:
    return f"{cpu / max(seconds, 1):.1f} of {counted(slots, 'slot')} busy"


def _stderr_tail(session: Session, id: int, task: int, count: int) -> Iterator[str]:
    request = Output(job=id, task=task, stream="stderr", offset=-TAIL_BYTES)
    try:
        file = session.call(READ_OUTPUT, request).file
    except Refusal as refusal:
        yield f"Its stderr cannot be shown: {refusal.message}."
        return
    if file and file.data:
        yield f"The end of {file.path}:"
        lines = file.data.decode(errors="replace").expandtabs().splitlines()
        yield from (f"  | {line}" for line in lines[-count:])
