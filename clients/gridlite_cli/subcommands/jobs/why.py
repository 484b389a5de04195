"""`gridlite why`: says in plain words why a job is pending, how it is doing, or how it ended."""

from argparse import Namespace

from gridlite_api.session import Session
from gridlite_api.why.job import explain
from gridlite_cli.common.output import out
from gridlite_cli.subcommands.jobs.lookup import job_and_task


def show(options: Namespace) -> int:
    session = Session()
    for line in explain(session, *job_and_task(session, options.job)):
        out(line)
    return 0
