"""gridlite: makes and looks after clusters, and does for users what Grid Engine does not."""

import argparse
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import gridlite
from gridlite.errors import Refusal
from gridlite.formats.dates import parse_duration
from gridlite.gdi.messages.pools import MAX_POOL_HOSTS
from gridlite.model.units import parse_time

MAX_LOCAL_HOSTS = 64
MAX_SLOTS = 1 << 20


class Argument(NamedTuple):
    names: list[str]
    help: str
    # For argparse.
    settings: dict[str, Any]


class Subcommand(NamedTuple):
    # MODULE:FUNCTION, under this package. It is imported only when it is run.
    runner: str
    summary: str
    arguments: tuple[Argument, ...]


def _command(runner: str, summary: str, *arguments: Argument) -> Subcommand:
    return Subcommand(runner, summary, arguments)


def _value(names: str, placeholder: str, help: str, **settings: Any) -> Argument:
    return Argument(names.split(), help, {"metavar": placeholder, **settings})


def _switch(names: str, help: str) -> Argument:
    return Argument(names.split(), help, {"action": "store_true"})


def _up_to(most: int, least: int = 1) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"give a number from {least} to {most}")
        return int(text)

    return count


def _seconds(text: str) -> float:
    try:
        seconds = parse_duration(text) if text.strip()[-1:].isalpha() else parse_time(text)
    except Refusal as refusal:
        raise argparse.ArgumentTypeError(refusal.hint) from None
    if not 0 < seconds <= 366 * 86400:
        raise argparse.ArgumentTypeError("give a time of up to a year")
    return seconds


_JOB = _value("job", "JOB", "a job's id or name, or ID.TASK")
_VALID = _value(
    "--valid", "TIME", "how long the token works (1:00:00)", type=_seconds, default=3600
)
_NO_SYSTEMD = _switch("--no-systemd", "start the daemons directly, even where there is systemd")
_TIMEOUT = _value("--timeout", "TIME", "give up after so long, with status 124", type=_seconds)

# fmt: off
SUBCOMMANDS = {
    "up": _command(
        "admin.private:up", "start your private cluster, or this host's part of a shared one",
        _value("--hosts", "N", "play N hosts", type=_up_to(MAX_LOCAL_HOSTS)),
        _value("--slots", "N", "on each (default: its cores); with 0 it runs no jobs",
            type=_up_to(MAX_SLOTS, least=0)),
        _switch("--take-over", "move it here from a machine that has gone down under it"),
    ),
    "down": _command(
        "admin.private:down", "stop the daemons on this machine; jobs are kept",
        _switch("--kill", "first delete the jobs that are running"),
    ),
    "status": _command(
        "admin.status:show", "show the daemons, hosts, queues and jobs",
        _switch("--all", "give each host, and each queue that takes no jobs, a line of its own"),
    ),
    "why": _command("jobs.why:show", "say why a job waits, or how it ended", _JOB),
    "wait": _command(
        "jobs.wait:wait", "wait for jobs; exit with 0 only if all succeed",
        _value("jobs", "JOB", "ids, names or patterns (default: all yours)", nargs="*"),
        _TIMEOUT,
        _switch("-q --quiet", "print nothing"),
        _switch("--follow-retries", "wait for their retries too, and count a task's best try"),
    ),
    "logs": _command(
        "jobs.logs:show", "print a job's stdout and stderr, fetched from its host", _JOB,
        _switch("-f --follow", "go on until the job ends"),
        _switch("-o --stdout", "only its stdout"),
        _switch("-e --stderr", "only its stderr"),
    ),
    "retry": _command(
        "jobs.retry:retry", "submit the failed tasks of a job again", _JOB,
        _value("-t --tasks", "TASKS", "only these, such as 3,7,20-29", action="append", default=[]),
        _value("--only", "CAUSE", "only those that failed so: memory, time, exit-2, SIGSEGV...",
            action="append", default=[]),
        _switch("--reread", "run the script as it is on disk now"),
        _value("changes", "OPTION", "qsub's options, such as -l h_vmem=8G",
            nargs=argparse.REMAINDER),
    ),
    "history": _command(
        "jobs.history:show", "list the tasks that have ended, with their outcome, time and memory",
        _value("job", "JOB", "with its retries (default: all yours)", nargs="?"),
        _switch("--failed", "only those that failed"),
        _value("--since", "WHEN", "such as 1d or 2026-11-01 (without a job: 7d)"),
        _value("--sort", "KEY", "mem, time, cpu, start, host or outcome",
            choices=("mem", "time", "cpu", "start", "host", "outcome")),
        _switch("--all", "every run of each task, and the tasks of `qrsh -inherit`"),
        _switch("--json", "print JSON"),
    ),
    "run": _command(
        "jobs.run:run", "inside a job: start a program on each of its slots",
        _switch("--per-host", "once on each host, as for torchrun"),
        _switch("--label", "begin each line of output with its rank"),
        _value("words", "COMMAND", "a program and its arguments", nargs=argparse.REMAINDER),
    ),
    "exec": _command(
        "jobs.enter:execute", "run a command, or a shell, inside your running job",
        _value("--host", "HOST", "of a parallel job (default: that of its script)", default=""),
        _switch("-t --tty", "give it a terminal, even if you have none"),
        _JOB,
        _value("words", "COMMAND", "default: your shell", nargs=argparse.REMAINDER),
    ),
    "attach": _command("jobs.enter:attach", "return to a session of `qrsh --keep`", _JOB),
    "top": _command(
        "jobs.top.app:run", "watch jobs, hosts, queues and users",
        _value("--interval", "TIME", "between updates (2 s)", type=_seconds, default=2),
    ),
    "web": _command(
        "web.command:run", "serve the web page and the HTTP API, or log in to them",
        _value("verb", "serve|login|tokens|revoke|install", "install makes a site's systemd unit",
            nargs="?", default="serve", choices=("serve", "login", "tokens", "revoke", "install")),
        _value("names", "ID", "for revoke: as `tokens` lists them", nargs="*"),
        _value("--port", "N", "default: 6480, or any that is free", type=_up_to(65535, least=0)),
        _switch("--token", "for login: print a token for scripts, not a link"),
        _switch("--read-only", "for login: it can change nothing"),
        _value("--valid", "TIME", "for login: 7d for a browser, 30d for a token", type=_seconds),
        _value("--label", "TEXT", "for login: what it is for"),
        _value("--user", "NAME", "for a manager's tokens and revoke: whose, or '*'"),
        _switch("--all", "for revoke: every login"),
        _switch("--json", "for tokens: print JSON"),
        _value("--site", "URL", "as root: serve all users, who reach it at this address"),
        _value("--cert", "FILE", "with --site: the certificate and its chain, for TLS"),
        _value("--key", "FILE", "with --cert: its key, if that is not in the same file"),
        _value("--listen", "ADDRESS", "with --cert: default: all of this host's"),
        _value("--proxy", "USER", "with --site: listen on a socket for the proxy that runs so"),
        _value("--socket", "PATH", "with --proxy (default: /run/gridlite-web/http)"),
        _value("--user-header", "NAME", "with --proxy: it logs users in, and names them so"),
        _value("--run-as", "USER", "with --site: who reads requests from the network"),
    ),
    "init": _command(
        "admin.shared:init", "make this host the head of a new cluster for many users",
        _value("--state-dir", "DIR", "for spools and keys, on a local disk"),
        _switch("--run-jobs", "run jobs on the head too"),
        _VALID, _NO_SYSTEMD,
    ),
    "join": _command(
        "admin.shared:join", "add this host to a cluster",
        _value("head", "HEAD", "the head's name or address, and :PORT if need be"),
        _value("token", "TOKEN", "from init or token; - reads it from stdin"),
        _value("--slots", "N", "for a new host (default: its cores)", type=_up_to(MAX_SLOTS)),
        _switch("--submit-only", "run no jobs on this host"),
        _NO_SYSTEMD,
    ),
    "token": _command(
        "admin.shared:token", "print a new token for `gridlite join`",
        _value("--host", "HOST", "for this host alone, even if it joined before", default=""),
        _value("--hosts", "LIST", "once for each of these: names, patterns, @groups", nargs="+"),
        _switch("--rejoin", "with --hosts: also for those that have joined"),
        _VALID,
    ),
    "scale": _command(
        "scale.command:run", "have hosts start and stop as jobs come and go",
        _value("verb", "add|list|set|pause|resume|remove|host", "host is what a new host runs",
            nargs="?", default="list",
            choices=("add", "list", "set", "pause", "resume", "remove", "host")),
        _value("names", "NAME", "the pool's", nargs="*"),
        _switch("--slurm", "hosts are Slurm jobs; sbatch's own options follow --"),
        _switch("--kubernetes", "hosts are pods"),
        _value("--command", "PROGRAM", "two of your own, that start and that stop a host",
            nargs=2, dest="command_words"),
        _value("--slots", "N", "of each host", type=_up_to(MAX_SLOTS)),
        _value("--max-hosts", "N", "there are never more", type=_up_to(MAX_POOL_HOSTS, least=0)),
        _value("--min-hosts", "N", "kept even when idle (0)", type=_up_to(MAX_POOL_HOSTS, least=0)),
        _value("--idle", "TIME", "after which an idle host is stopped (5m)", type=_seconds),
        _value("--memory", "SIZE", "of each host, as in 16G"),
        _value("--gpus", "N", "of each host", type=_up_to(1024, least=0)),
        _value("--complex", "NAME=VALUE,...", "further resources of each host", action="append"),
        _value("--queue", "QUEUE,...", "that its hosts are in (all.q)", action="append"),
        _value("--names", "HOST,...", "for its hosts, as in 'node[01-40]' (NAME-1, NAME-2...)",
            action="append", dest="host_names"),
        _value("--head", "ADDRESS", "where hosts reach the master (its name, then its addresses)",
            action="append"),
        _value("--lifetime", "TIME", "how long a host lasts (for Slurm: its time limit)",
            type=_seconds),
        _value("--start-timeout", "TIME", "for a host to join (15m; for Slurm: none)",
            type=_seconds),
        _value("--lost-after", "TIME", "the master gives up a silent host (2m)", type=_seconds),
        _value("--leave-after", "TIME", "a busy host gives up its master (1h)", type=_seconds),
        _value("--image", "IMAGE", "with --kubernetes"),
        _value("--namespace", "NAME", "with --kubernetes (that of the context)"),
        _value("--context", "NAME", "with --kubernetes (the current one)"),
        _value("--pod-template", "FILE", "with --kubernetes: a Pod, with volumes and the like"),
        _value("--ticket", "FILE", "for host: the file with its ticket (stdin)"),
        _switch("--json", "for list: print JSON"),
    ),
    "doctor": _command(
        "admin.doctor:examine", "check the cluster, run a job, and say what to fix",
        _value("--user", "NAME", "for root: whose job it is (default: nobody)", default=""),
        _value("--timeout", "TIME", "how long the job may take (30 s)", type=_seconds, default=30),
        _value("qsub", "OPTION", "after --: qsub's options, such as -P physics", nargs="*"),
    ),
    "drain": _command(
        "admin.drain:drain", "close a host to new jobs, and wait until it is empty",
        _value("host", "HOST", "an execution host"),
        _switch("--reschedule", "move the jobs that may be run again"),
        _switch("--no-wait", "only close it"),
        _switch("--undo", "enable the queues that drain disabled"),
        _TIMEOUT,
    ),
    "maintenance": _command(
        "admin.maintenance:run", "have hosts empty at a given time, and busy until then",
        _value("hosts", "HOST", "hosts, @groups or patterns (none: list what is planned)",
            nargs="*"),
        _value("--at", "WHEN", "such as now, +2h, 18:00, 'sat 08:00' or '2030-11-01 08:00'"),
        _value("--for", "TIME", "such as 90m or 4h (default: until called off)"),
        _value("--until", "WHEN", "instead of --for"),
        _value("--reason", "TEXT", "shown to everybody"),
        _value("--running", "requeue|delete|leave",
            "jobs still there then: requeue those that may be rerun (default), "
            "also end the others, or leave all", choices=("requeue", "delete", "leave")),
        _value("--cancel", "ID", "call it off or end it, on all its hosts or those named",
            type=_up_to(1 << 62)),
        _switch("-n --dry-run", "only show which jobs and reservations it would affect"),
        _switch("--json", "print JSON"),
    ),
    "report": _command(
        "admin.report:show", "sum use and waits over a period",
        _value("--by", "KEY,...", "user (default), group, project, queue, host, account...",
            default="user"),
        _value("--since", "WHEN", "such as 2026-11, 2026-11-01 or 7d (default: 30 days before)"),
        _value("--until", "WHEN", "the first moment left out (default: now)", default="now"),
        _value("--user", "NAME", "only this user's jobs", default=""),
        _value("--accounting", "FILE", "read this file, with no cluster; may be repeated",
            action="append"),
        _switch("--csv", "print CSV"),
        _switch("--json", "print JSON"),
    ),
    "backup": _command(
        "admin.spool:backup", "save the jobs, configuration, history and keys, while all runs",
        _value("file", "FILE", "is made readable by you alone"),
    ),
    "restore": _command(
        "admin.spool:restore", "on the head: go back to a backup", _value("file", "FILE",
            "a backup"),
    ),
    "recover": _command(
        "admin.spool:recover", "on the head: check the spool, and mend it if it is damaged",
    ),
    "spool": _command(
        "admin.spool:move", "on the head: move the spool to PostgreSQL",
        _value("url", "URL", "of an empty database; - reads it from stdin"),
    ),
    "standby": _command(
        "admin.spool:standby", "run a master here that takes over when the leader fails",
        _value("url", "URL", "if this host reaches the database another way; - for stdin",
            nargs="?"),
        _value("--port", "N", "default: the head's", type=_up_to(65535)),
    ),
    "config": _command(
        "migrate.config:run", "keep the configuration in a folder",
        _value("verb", "export|apply", "write the folder, or put it into effect",
            choices=("export", "apply")),
        _value("directory", "DIR", "with a file for each object"),
        _switch("--diff", "with apply: only show what would change"),
    ),
    "import": _command(
        "migrate.importing:run", "take over a Grid Engine's configuration and accounting",
        _value("source", "SOURCE", "its $SGE_ROOT, or a folder from save_sge_config.sh", nargs="?"),
        _value("--cell", "NAME", "its cell (default)", default="default"),
        _value("--qconf", "COMMAND", "how to run its qconf, if not from SOURCE"),
        _value("--accounting", "FILE", "its accounting file, if not in SOURCE"),
        _value("--jobseqnum", "FILE", "its file with the last job's id, if not in SOURCE"),
        _switch("-n --dry-run", "only show what would be done"),
        _switch("-y --yes", "do not ask"),
    ),
    "replay": _command(
        "migrate.replay:run", "run past jobs through the scheduler, and compare",
        _value("accounting", "ACCOUNTING", "an accounting file"),
        _value("--config", "DIR", "under this configuration, from `config export`",
            action="append"),
        _value("--hosts", "N", "with so many hosts", type=_up_to(10_000), action="append"),
        _value("--slots", "N", "on each host (default: the most that it ever ran)",
            type=_up_to(MAX_SLOTS)),
    ),
    "drmaa": _command("admin.shared:build_drmaa", "install libdrmaa, and print its path"),
    "completion": _command(
        "help.completion:run", "print a script that makes a shell complete the commands",
        _value("shell", "bash|zsh", "the shell", choices=("bash", "zsh", "words")),
        Argument(["words"], argparse.SUPPRESS, {"nargs": argparse.REMAINDER}),
    ),
    "man": _command(
        "help.manual:run", "write the manual pages", _value("directory", "DIR", "gets man1/"),
    ),
}
# fmt: on


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = _parse(parser, ["--help" if word == "-help" else word for word in arguments])
    if options.command is None:
        parser.print_help()
        return 2
    module, _, function = SUBCOMMANDS[options.command].runner.partition(":")
    try:
        return int(getattr(import_module(f"{__package__}.{module}"), function)(options))
    except Refusal as refusal:
        raise Refusal("", f"{refusal.message}\n{refusal.hint}", refusal.status) from None


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    if words[:1] not in (["scale"], ["web"]):
        return parser.parse_args(words)
    end = words.index("--") if "--" in words else len(words)
    # argparse takes no names after an option, once it has found the verb without any.
    options, late_names = parser.parse_known_args(words[:end])
    if unknown := [word for word in late_names if word.startswith("-")]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    options.names, options.trailing = options.names + late_names, words[end + 1 :]
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gridlite", description="A batch system that speaks Grid Engine. Try `gridlite up`."
    )
    parser.add_argument("--version", action="version", version=f"gridlite {gridlite.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", dest="command")
    for name, (_, summary, arguments) in SUBCOMMANDS.items():
        added = commands.add_parser(name, help=summary, description=summary)
        for names, help, settings in arguments:
            added.add_argument(*names, help=help, **settings)
    return parser
