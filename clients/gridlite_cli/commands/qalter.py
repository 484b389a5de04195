"""qalter: changes jobs."""

from gridlite.errors import Refusal
from gridlite.formats.job_options.flag_table import flags_of
from gridlite.formats.job_options.request import Request, given_environment
from gridlite.formats.job_options.values import items
from gridlite.gdi.messages.actions import ALTER, AlterJobs, Target
from gridlite_api.session import Session
from gridlite_api.submission.alteration import alteration_of
from gridlite_api.submission.sources import Reader
from gridlite_cli.common.actions import print_report
from gridlite_cli.common.job_ids import read_targets, with_tasks
from gridlite_cli.common.output import advise
from gridlite_cli.common.usage import print_help, wants_help

USAGE = "qalter [options] job[.tasks] ... [-- arguments]"
FLAGS = flags_of("a")


def main(arguments: list[str]) -> int:
    if wants_help(arguments):
        return print_help(USAGE, FLAGS)
    alter, only_show = read_changes("qalter", arguments)
    changes = alter.changes or alter.edits or alter.context
    if not any((changes, alter.hold, alter.release, alter.verify, alter.strict)):
        raise Refusal("no job attribute modification requested", "`qalter -help` lists the options")
    if only_show:
        from gridlite_cli.render.preview import preview

        return preview(alter.changes)
    return min(1, print_report(Session().call(ALTER, alter)))


def read_changes(command: str, arguments: list[str]) -> tuple[AlterJobs, bool]:
    """The request of a qalter or a qresub, and whether -verify was given."""
    request = Request(command, FLAGS, given_environment())
    reader = Reader(command, FLAGS, FLAGS)
    words = arguments[: arguments.index("--")] if "--" in arguments else arguments
    job_arguments = arguments[len(words) + 1 :] if "--" in arguments else None
    jobs: list[Target] = []
    names_jobs = False
    while words:
        options, words = reader.command_line(words)
        for flag, given, _ in options:
            if flag == "-t":
                jobs = with_tasks(jobs, given[0])
        request.apply([option for option in options if option[0] != "-t"])
        names_jobs = names_jobs or bool(words)
        jobs += read_targets(words.pop(0)) if words else []
    users = items(request.switches.get("-u", ""))
    if not jobs and (names_jobs or not users):  # an empty id must not stand for all of -u
        raise Refusal("ERROR! no option argument", f"name a job, as in `{command} ... 42`")
    alter = alteration_of(command, request, tuple(jobs), job_arguments)
    advise("\n".join(request.warnings))
    return alter, "-verify" in request.switches
