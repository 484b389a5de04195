"""qrsh and qlogin as jobs of their own. Their streams go straight to the job's host."""

import os
from typing import Any

from gridlite.errors import Refusal
from gridlite.formats.flags import Option
from gridlite.formats.job_options.request import Request
from gridlite.gdi.messages.submit import SUBMIT
from gridlite.gdi.messages.waiting import AWAIT_START, WAIT, Wait
from gridlite_api.session import Session
from gridlite_api.submission.job import describe_job, finish
from gridlite_api.submission.sources import Reader
from gridlite_cli.commands.qrsh.task import open_task, terminal_of, watch_task
from gridlite_cli.common import waiting
from gridlite_cli.common.output import advise, err, out

# For its slot to be free again when qrsh returns, unless an epilog takes its time.
LEAVE_SECONDS = 2
# A shorter wait needs no explaining.
QUIET_SECONDS = 2


def start_job(
    command: str, request: Request, reader: Reader, options: list[Option], operands: list[str]
) -> int:
    if operands and command == "qlogin":
        raise Refusal(f'error: invalid option argument "{operands[0]}"', "use qrsh for a command")
    session = Session()
    # A default of -b n is meant for qsub.
    defaults = [each for each in reader.defaults(session.cell) if each[0] != "-b"]
    describe_job(request, reader, defaults, options, operands, binary=True)
    fields = request.fields
    fields.setdefault("immediate", True)
    fields["transport"] = "rsh" if operands else "qlogin" if command == "qlogin" else "rlogin"
    fields["name"] = fields["name"] or ("QLOGIN" if command == "qlogin" else "QRLOGIN")
    for unused in "stdout", "stderr", "shells", "merge_streams":
        fields.pop(unused, None)
    submission = finish(request, session.cell, command, out)
    if "-verify" in request.switches:
        from gridlite_cli.render.preview import preview

        return preview(submission.spec)
    reply = session.call(SUBMIT, submission)
    if reply.verdict:
        (err if reply.job else out)(reply.verdict)
    verbose = command == "qlogin" or "-verbose" in request.switches
    if verbose and reply.job:
        name = reply.corrections.get("name", submission.spec["name"])
        out(f'Your job {reply.job} ("{name}") has been submitted')
        err("waiting for interactive job to be scheduled ...")
    if reply.turned_away:
        message = f'Your "{command}" request could not be scheduled, try again later.'
        raise Refusal(message, reply.advice)
    advise("\n".join([*request.warnings, reply.advice]))
    if not reply.job:
        return 0
    try:
        waiting.interrupt_on_termination()
        return _attend(session, reply.job, request, verbose)
    except KeyboardInterrupt:
        waiting.withdraw(session, reply.job)
        raise Refusal("Request for interactive job has been canceled.") from None


def _attend(session: Session, job: int, request: Request, verbose: bool) -> int:
    # Loaded while the host prepares the job.
    from gridlite_cli.commands.qrsh.secure import connect_to_run

    channel, wait, said = None, Wait(job=job, seconds=QUIET_SECONDS), ""
    while channel is None:
        start = session.call(AWAIT_START, wait, patient=True)
        if start == "over":
            raise Refusal(f"error: job {job} ended before it could be reached", _why(session, job))
        if start is None:
            wait, said = Wait(job=job), _say_why_waiting(session, job, said)
            continue
        host, channel = start.host, connect_to_run(start.address, start.key, start.credential)
        if not channel:
            advise(f"cannot reach {start.host} at port {start.address[1]}: still trying")
    session.close()
    if verbose:
        err(f"Your interactive job {job} has been successfully scheduled.")
        err(f"Establishing builtin session to host {host} ...")
    is_login = request.fields["transport"] != "rsh"
    wants_terminal = (
        request.is_on("-pty") if "-pty" in request.switches else is_login and os.isatty(0)
    )
    task: dict[str, Any] = {"has_input": "-nostdin" not in request.switches}
    task["terminal"] = terminal_of() if wants_terminal else None
    if is_kept := bool(request.fields.get("keep")):
        advise(f"job {job} goes on if this terminal is lost: `gridlite attach {job}` returns to it")
    try:
        status = watch_task(channel, open_task(channel, task), wants_terminal, is_kept)
    except Refusal as refusal:
        channel.close()
        raise Refusal(refusal.message, _why(session, job) or refusal.hint) from None
    channel.close()
    reason = _why(session, job)
    if status > 128:
        advise(reason)
    return status


def _say_why_waiting(session: Session, job: int, said: str) -> str:
    """Speaks again only when the expected start has changed. Returns what it said of that."""
    from gridlite.gdi.messages.job_details import EXPLAIN_JOB
    from gridlite.gdi.messages.jobs import OfJob
    from gridlite_api.why import waiting as why_waiting

    found = session.call(EXPLAIN_JOB, OfJob(job=job), patient=True)
    if not found.waiting:
        return said
    lines = list(why_waiting.describe(found, found.waiting))
    start = "\n".join(["", *why_waiting.expected_start(found.waiting)])
    if start != said:
        advise("\n".join([f"job {job} is waiting; Ctrl-C withdraws it", *lines]))
    return start


def _why(session: Session, job: int) -> str:
    """Waits a moment for the job to leave the queue, and tells why it failed, if it did."""
    try:
        reply = session.call_once(WAIT, Wait(job=job), LEAVE_SECONDS)
    except (Refusal, TimeoutError):
        return ""
    for outcome in reply.outcomes:
        return f"job {job} was deleted" if outcome.event == "deleted" else outcome.reason
    return ""
