"""qstat --json."""

from __future__ import annotations

from itertools import chain

from gridlite.errors import Refusal
from gridlite.model.jobs import unpack_environment
from gridlite_cli.qstat.details import fetch
from gridlite_cli.qstat.listing import Listing, grouping_of
from gridlite_cli.reports.json_output import print_document

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gridlite_cli.reports.job_rows import Row
    from gridlite_cli.reports.options import Options
    from gridlite_cli.session import Session


def show(session: Session, options: Options) -> None:
    if "-xml" in options:
        raise Refusal("", "give -xml or --json, not both")
    if names := options.names("-j"):
        if not (jobs := fetch(session, names)):
            raise Refusal(f"Following jobs do not exist: \n{', '.join(names)}")
        print_document(details=map(_details, jobs))
    elif "-j" in options:
        print_document(obstacles=session.pages("list_obstacles", {}))
    elif "c" in grouping_of(options):
        from gridlite_cli.qstat.cluster_queues import summaries

        found = summaries(session, options)
        print_document(cluster_queues=({"name": name} | found[name] for name in found))
    else:
        listing = Listing(session, options)
        rows = chain(listing.whole_runs(), listing.pending(), listing.finished())
        queues = {"queues": map(queue_item, listing.queues)} if listing.is_full else {}
        print_document(jobs=map(job_item, rows), **queues)


def job_item(row: Row) -> Row:
    runs = "grants" in row
    return {
        **{name: row[name] for name in ("id", "name", "owner", "state", "priority", "slots")},
        "project": row["project"] or None,
        "submitted_at": row["submitted_at"],
        "started_at": row["time"] if runs else None,
        "tasks": [_span(text) for text in row["tasks"].split(",") if text],
        "pe": row.get("pe") or row["requested_pe"] or None,
        "queues": dict(row.get("grants", ())),
        "resources": row["hard_values"],
        "devices": row.get("devices", {}),
        "predecessors": row["predecessors"],
        "usage": row.get("usage"),
        "tickets": row["tickets"],
    }


def queue_item(queue: Row) -> Row:
    kept = "name", "queue", "host", "type", "state", "slots", "used", "load"
    return {name: queue[name] for name in kept} | {"resources": resource_values(queue)}


def resource_values(place: Row) -> Row:
    return {each["name"]: each["value"] for each in place.get("resources", ())}


def _span(text: str) -> list[int]:
    numbers = [int(number) for number in text.replace("-", ":").split(":")]
    return numbers if len(numbers) == 3 else [numbers[0], numbers[0], 1]


def _details(job: Row) -> Row:
    spec = job["spec"]
    return {
        **{name: job[name] for name in ("id", "owner", "group", "submitted_at", "predecessors")},
        **{
            name: spec.get(name) or None
            for name in ("name", "command", "cwd", "project", "pe", "array")
        },
        "arguments": spec.get("arguments", []),
        "environment": unpack_environment(spec.get("environment", b"")),
        "slot_ranges": spec.get("slot_ranges", []),
        "hard_queues": spec.get("hard_queues", []),
        "resources": {name: value for name, (_, value) in job["hard_values"].items()},
        "tasks": job["tasks"],
        "obstacles": job["obstacles"],
        "expected_start": job["expected_start"],
    }
