"""Who has had what, and what their share is."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from gridlite.gdi.message import Nothing
from gridlite.gdi.messages.overview import LIST_SHARES
from gridlite_web import shapes
from gridlite_web.auth import Reply, Who
from gridlite_web.routes.parameters import reply

Grouping = Literal["user", "group", "project", "department", "account", "queue", "host"]
Moment = Annotated[
    str, Query(max_length=60, description="As for `gridlite report`", examples=["7d", "2026-11"])
]

routes = APIRouter(tags=["reports"])


@routes.get("/reports/usage", response_model=shapes.UsageReport)
async def report_usage(
    who: Who,
    by: Annotated[list[Grouping], Query(max_length=7)] = ["user"],  # noqa: B006
    since: Moment = "30d",
    until: Moment = "now",
) -> Reply[shapes.UsageReport]:
    """Of the jobs that have ended, as `gridlite report` sums them. A long one may be old."""
    return Reply(await who.service.reports.usage([*dict.fromkeys(by)], since, until))


@routes.get("/reports/shares", response_model=shapes.Shares)
async def report_shares(who: Who) -> Reply[shapes.Shares]:
    """Of those who have jobs, or have had some lately."""
    shares = await who.service.master.call(LIST_SHARES, Nothing())
    all_usage = sum(each.usage for each in shares) or 1
    document: shapes.Shares = {
        "shares": [
            {
                "user": each.user,
                "project": each.project or None,
                "slots": each.slots,
                "due": round(each.due, 4),
                "used": round(each.usage / all_usage, 4),
                "tickets": round(each.tickets, 4),
            }
            for each in shares
        ]
    }
    return reply(document)
