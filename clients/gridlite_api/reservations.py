"""The shapes in which `--json` gives advance reservations and maintenance."""

from typing import TYPE_CHECKING, cast

from gridlite.gdi.messages.reservations import MaintenanceRow, ReservationRow

if TYPE_CHECKING:
    from gridlite_api import shapes


def reservation_document(row: ReservationRow) -> "shapes.Reservation":
    return {
        "id": row.id,
        "name": row.name,
        "owner": row.owner,
        "account": row.account,
        "state": row.state,
        "errors": list(row.errors),
        "submitted_at": row.submitted_at,
        "start": row.start,
        "end": row.end,
        "ended_at": row.ended_at,
        "deleted_by": row.deleted_by or None,
        "pe": row.granted_pe or None,
        "slots": [{"queue": queue, "host": host, "slots": n} for queue, host, n in row.slots],
        "resources": dict(row.resources),
        "users": list(row.users),
        "excluded_users": list(row.excluded_users),
        "jobs": row.jobs,
    }


def maintenance_document(row: MaintenanceRow) -> "shapes.Maintenance":
    return {
        "id": row.id,
        "hosts": row.hosts,
        "start": row.start,
        "end": row.end,
        "reason": row.reason,
        "owner": row.owner,
        "has_begun": row.has_begun,
        "running": row.leftover_jobs,
        "late_job_count": row.late_job_count,
        "late_jobs": [cast("shapes.LateJob", each._asdict()) for each in row.late_jobs],
        "reservations": row.reservations,
    }
