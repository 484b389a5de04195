"""qmod."""

from collections.abc import Iterator

from gridlite.gdi.requests import Modify, Selection
from gridlite.model.jobs import Caller
from gridlite_master.state.cluster import Cluster
from gridlite_master.state.hosts import Instance
from gridlite_master.state.jobs import Run
from gridlite_master.state.rights import controls, is_manager, is_operator
from gridlite_master.transitions.endings import may_rerun
from gridlite_master.transitions.mail import mail_about
from gridlite_master.transitions.queues import control_run, refresh_host
from gridlite_master.transitions.readiness import refresh_job
from gridlite_master.transitions.selection import Answer, Chosen, choose

# By verb: the field of QueueState, its new value, and Grid Engine's word for the state.
_QUEUE_CHANGES = {
    "disable": ("disabled", True, "disabled"),
    "enable": ("disabled", False, "enabled"),
    "suspend": ("suspended", True, "suspended"),
    "unsuspend": ("suspended", False, "unsuspended"),
    "clear": ("error", "", "no error"),
}


def modify(cluster: Cluster, caller: Caller, request: Modify) -> Iterator[Answer]:
    of_jobs = not request.of_queues and request.verb not in ("disable", "enable")
    for name, tasks in request.targets:
        instances = [] if request.of_jobs else cluster.layout.select(name)
        for instance in instances:
            yield from _modify_queue(cluster, caller, instance, request)
        found = bool(instances)
        if of_jobs and not found:
            for chosen in choose(cluster, caller, Selection(jobs=((name, tasks),))):
                if isinstance(chosen, Chosen):
                    found = True
                    yield from _modify_job(cluster, caller, chosen, request)
        if not found:
            yield Answer(f'invalid queue{" or job" if of_jobs else ""} "{name}"', 1)


def _modify_queue(
    cluster: Cluster, caller: Caller, instance: Instance, request: Modify
) -> list[Answer]:
    if not (is_operator(cluster.site, caller) or caller.user in instance.settings.owners):
        cause = "you have no permission to modify queue"
        return [Answer(f'{caller.user} - {cause} "{instance.name}"', 1)]
    if request.verb == "reschedule":
        return [_reschedule(cluster, caller, run, request.force) for run in instance.runs()]
    field, value, word = _QUEUE_CHANGES[request.verb]
    if getattr(instance.state, field) == value:
        return [
            Answer(f'Queue instance "{instance.name}" is already in the specified state: {word}')
        ]
    setattr(instance.state, field, value)
    cluster.save("queue", instance.name)
    refresh_host(cluster, instance.host)
    return [Answer(f'{caller} changed state of "{instance.name}" ({word})')]


def _modify_job(cluster: Cluster, caller: Caller, chosen: Chosen, request: Modify) -> list[Answer]:
    job = chosen.job
    if not controls(cluster.site, caller, job):
        return [Answer(f'{caller.user} - you have no permission to modify job "{job.id}"', 1)]
    if request.verb == "clear":
        return _clear_errors(cluster, caller, chosen)
    if not (runs := job.runs_among(chosen.tasks())):
        cause = (
            "can not be applied on job-array task"
            if job.spec.array
            else "can not be applied on job"
        )
        return [Answer(f"Modify operation {cause} {job.id} in pending/hold state", 1)]
    if request.verb == "reschedule":
        return [_reschedule(cluster, caller, run, request.force) for run in runs]
    return [_suspend(cluster, caller, run, request.verb == "suspend") for run in runs]


def _subject(chosen: Chosen | Run, task: int) -> str:
    job = chosen.job
    return f"{'job-array task' if job.spec.array else 'job'} {job.label(task)}"


def _clear_errors(cluster: Cluster, caller: Caller, chosen: Chosen) -> list[Answer]:
    job, tasks = chosen.job, chosen.tasks()
    cleared = {task for task in job.errors if tasks.has(job.tasks.position_of(task))}
    if job.doom:
        job.doom = ""
        cleared.add(job.tasks.first)
    if not cleared:
        return [Answer(f"Job {job.id} is not in error state")]
    job.errors = {task: reason for task, reason in job.errors.items() if task not in cleared}
    cluster.save("progress", job.id)
    refresh_job(cluster, job)
    return [
        Answer(f"{caller} cleared error state of {_subject(chosen, task)}")
        for task in sorted(cleared)
    ]


def _suspend(cluster: Cluster, caller: Caller, run: Run, suspend: bool) -> Answer:
    subject, word = _subject(run, run.key.task), "suspended" if suspend else "unsuspended"
    if run.record.suspended == suspend:
        return Answer(f"{caller.user} - {subject} is already {word}")
    run.record.suspended = suspend
    cluster.save("run", run.key)
    control_run(cluster, run)
    mail_about(cluster, run, "s", "Suspended" if suspend else "Resumed")
    return Answer(f"{caller.user} - {word} {subject}")


def _reschedule(cluster: Cluster, caller: Caller, run: Run, force: bool) -> Answer:
    subject = _subject(run, run.key.task)
    forced = force and (caller.user == run.job.owner.user or is_manager(cluster.site, caller))
    if run.job.spec.transport or not (forced or may_rerun(cluster, run)):
        return Answer(f"The {subject} is not rerunnable", 1)
    run.record.rescheduled = True
    cluster.save("run", run.key)
    control_run(cluster, run)
    return Answer(f"Pushed rescheduling of {subject} on host {run.lead.host}")
