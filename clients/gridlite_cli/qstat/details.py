"""qstat -j with a list of jobs."""

from __future__ import annotations

from gridlite.errors import Refusal
from gridlite_cli.reports.job_text import describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from gridlite_cli.reports.job_rows import Row
    from gridlite_cli.reports.options import Options
    from gridlite_cli.session import Session


def fetch(session: Session, names: list[str]) -> list[Row]:
    jobs: list[Row] = []
    for item in session.pages("describe_jobs", {"jobs": names}):
        if "task" in item:
            jobs[-1]["tasks"].append(item)
        else:
            jobs.append(item | {"tasks": []})
    return jobs


def report(session: Session, options: Options) -> Iterator[str]:
    names, with_binding = options.names("-j"), "-ncb" not in options
    jobs = fetch(session, names)
    if "-xml" in options:
        from gridlite_cli.qstat import details_xml

        yield from details_xml.document(jobs, with_binding) if jobs else details_xml.unknown(names)
    elif jobs:
        for job in jobs:
            yield "=" * 62
            yield from describe(job, with_binding)
    else:
        raise Refusal(f"Following jobs do not exist: \n{', '.join(names)}")
