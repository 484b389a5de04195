"""Listings and reports of the cluster, and the user's own logins."""

import os
import time

from gridlite.errors import Refusal
from gridlite.formats.dates import past_moment
from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.logins import LIST_LOGINS, REVOKE_LOGINS, ListLogins, RevokeLogins
from gridlite.gdi.messages.overview import WHO_AM_I
from gridlite.gdi.messages.queues import LIST_HOSTS, LIST_QUEUES, ListHosts, ListQueues, QueueFilter
from gridlite.gdi.messages.reservations import (
    LIST_MAINTENANCE,
    LIST_RESERVATIONS,
    ListMaintenance,
    ListReservations,
)
from gridlite.model.config.store import GLOBAL
from gridlite_api import documents, usage_report
from gridlite_api.reservations import maintenance_document, reservation_document
from gridlite_api.session import Session
from gridlite_api.shapes import Login
from gridlite_web import shapes
from gridlite_web.operations import paging

MAX_REPORT_ROWS = 10_000


def me(session: Session, login: Login | None) -> shapes.Me:
    known = session.call(WHO_AM_I, Nothing())
    return {"user": known.user, "role": known.role, "home": os.path.expanduser("~"), "login": login}


def logins(session: Session) -> shapes.Logins:
    return {"tokens": list(map(documents.login_document, session.call(LIST_LOGINS, ListLogins())))}


def revoke(session: Session, id: str) -> shapes.Revoked:
    return {"revoked": session.call(REVOKE_LOGINS, RevokeLogins(ids=(id,)))}


def hosts(session: Session, cursor: str | None, limit: int) -> shapes.Hosts:
    rows, following = paging.page(
        session, LIST_HOSTS, ListHosts(resources=()), cursor, limit, lambda row: row.name != GLOBAL
    )
    return {"hosts": list(map(documents.host_document, rows)), "next": following}


def queues(session: Session, pattern: str | None, cursor: str | None, limit: int) -> shapes.Queues:
    request = ListQueues(queues=QueueFilter(patterns=(pattern,) if pattern else ()), resources=())
    rows, following = paging.page(session, LIST_QUEUES, request, cursor, limit)
    return {"queues": list(map(documents.queue_document, rows)), "next": following}


def reservations(
    session: Session, past: bool, cursor: str | None, limit: int
) -> shapes.Reservations:
    request = ListReservations(past=past)
    rows, following = paging.page(session, LIST_RESERVATIONS, request, cursor, limit)
    return {"reservations": list(map(reservation_document, rows)), "next": following}


def maintenance(session: Session, cursor: str | None, limit: int) -> shapes.Maintenances:
    rows, following = paging.page(session, LIST_MAINTENANCE, ListMaintenance(), cursor, limit)
    return {"maintenance": list(map(maintenance_document, rows)), "next": following}


def usage(session: Session, by: list[str], since: str, until: str) -> shapes.UsageReport:
    now = time.time()
    start, end = past_moment(since, now), past_moment(until, now)
    if start >= end:
        raise Refusal("the period is empty", "a date means its first moment")
    report = usage_report.summarise(usage_report.records_since(session, start), by, start, end)
    return {
        "since": start,
        "until": end,
        "usage": [usage_report.usage_document(row, by) for row in report.rows[:MAX_REPORT_ROWS]],
        "total": usage_report.usage_document(report.total, by),
    }
