"""The document of a job's summary, which the server and the workers both make."""

from gridlite.gdi.messages.overview import JobSummary
from gridlite_web import shapes


def job_document(job: JobSummary) -> shapes.Job:
    return {
        "id": job.id,
        "name": job.name,
        "owner": job.owner,
        "project": job.project or None,
        "state": job.state,
        "cause": job.cause or None,
        "submitted_at": job.submitted_at,
        "started_at": job.started_at or None,
        "ended_at": job.ended_at or None,
        "host": job.host or None,
        "slots": job.slots,
        "memory": job.memory or None,
        "gpus": job.gpus,
        "time_limit": job.time_limit or None,
        "is_array": job.is_array,
        "tasks": {
            "total": job.size,
            "running": job.running,
            "waiting": job.waiting - job.stuck,
            "in_error": job.stuck,
            "succeeded": job.size - job.running - job.waiting - job.failed,
            "failed": job.failed,
        },
    }
