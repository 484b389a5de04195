"""qstat --json."""

from collections.abc import Mapping
from itertools import chain

from gridlite.errors import Refusal
from gridlite.gdi.messages.job_details import LIST_PENDING_REASONS, ListPendingReasons
from gridlite_api import documents
from gridlite_api.session import Session
from gridlite_cli.commands.qstat.cluster_queues import summaries
from gridlite_cli.commands.qstat.details import fetch
from gridlite_cli.commands.qstat.listing import Listing, grouping_of
from gridlite_cli.common.options import Options
from gridlite_cli.render.job_rows import JobLine
from gridlite_cli.render.json_output import print_document


def show(session: Session, options: Options) -> None:
    if "-xml" in options:
        raise Refusal("", "give -xml or --json, not both")
    if names := options.names("-j"):
        if not (jobs := fetch(session, names)):
            raise Refusal(f"Following jobs do not exist: \n{', '.join(names)}")
        print_document(details=(documents.details_document(*each) for each in jobs))
    elif "-j" in options:
        groups = session.pages(LIST_PENDING_REASONS, ListPendingReasons())
        print_document(obstacles=map(documents.pending_reasons_document, groups))
    elif "c" in grouping_of(options):
        found = summaries(session, options)
        print_document(cluster_queues=({"name": name} | found[name] for name in found))
    else:
        listing = Listing(session, options)
        lines = chain(map(JobLine, listing.whole_runs()), listing.pending(), listing.finished())
        queues = (
            {"queues": map(documents.queue_document, listing.queues)} if listing.is_full else {}
        )
        print_document(jobs=map(line_document, lines), **queues)


def line_document(line: JobLine) -> Mapping[str, object]:
    row = line.job.copy()
    row.tasks, row.slots = line.tasks, line.slots
    return documents.job_document(row)
