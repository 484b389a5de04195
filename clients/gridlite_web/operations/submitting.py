"""Submits a job as `qsub` would, with the same default files and the same verifiers."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any, Literal

from gridlite.errors import Refusal
from gridlite.formats.job_options.flag_table import flags_of
from gridlite.formats.job_options.request import Request
from gridlite.gdi.messages.submit import SUBMIT, SUBMIT_ONCE, Submit, SubmitOnce
from gridlite.model.jobs import describe_slot_ranges
from gridlite_api.session import Session
from gridlite_api.submission.job import describe_job, finish, likely_mistakes
from gridlite_api.submission.sources import Reader
from gridlite_web import shapes

REASONS_SHOWN = 8
_NO_QUEUE = "verification: no suitable queues"


def words_of(options: str | list[str]) -> list[str]:
    try:
        return shlex.split(options) if isinstance(options, str) else options
    except ValueError as error:
        raise Refusal(f"cannot read the options: {str(error).lower()}") from None


def submit(session: Session, job: dict[str, Any], key: str | None, digest: str) -> shapes.Submitted:
    submission, notes = _prepare(session, job)
    if submission.verify in ("v", "p"):
        raise Refusal("-w v and -w p submit no job", "POST to jobs/check instead")
    if key:
        reply = session.call(SUBMIT_ONCE, SubmitOnce(submit=submission, key=key, digest=digest))
    else:
        reply = session.call(SUBMIT, submission)
    if reply.turned_away:
        raise Refusal("the job cannot start at once", reply.advice)
    warnings = [*notes, *reply.advice.splitlines()]
    return {"id": reply.job, "is_repeat": reply.is_repeat, "warnings": warnings}


def check(session: Session, job: dict[str, Any]) -> shapes.Checked:
    """A mistake in the request is an answer here, not an error."""
    verdict: Literal["starts_now", "waits", "never_runs", "refused"] = "starts_now"
    reasons: list[str] = []
    notes: list[str] = []
    request: Mapping[str, str] = {}
    try:
        submission, notes = _prepare(session, job)
        request = _request_in_words(submission.spec)
        if reasons := _obstacles(session, submission, "p", notes):
            lasting = _obstacles(session, submission, "v", notes)
            verdict, reasons = ("never_runs", lasting) if lasting else ("waits", reasons)
        elif waits_for := _WAITS & {name for name, value in submission.spec.items() if value}:
            verdict, reasons = "waits", [f"it has {_FLAG_OF[name]}" for name in sorted(waits_for)]
        elif submission.hold:
            verdict, reasons = "waits", ["it has -h"]
    except Refusal as refusal:
        if refusal.code not in ("invalid", "denied", "not_found", "quota"):
            raise
        verdict, reasons = "refused", f"{refusal.message}\n{refusal.hint}".strip().splitlines()
    return {"verdict": verdict, "reasons": reasons, "warnings": notes, "request": request}


_FLAG_OF = {
    "hold_jobs": "-hold_jid",
    "hold_arrays": "-hold_jid_ad",
    "after_ok": "--after-ok",
    "after_fail": "--after-fail",
    "start_after": "-a",
}
_WAITS = frozenset(_FLAG_OF)


def _obstacles(
    session: Session, submission: Submit, mode: Literal["p", "v"], notes: list[str]
) -> list[str]:
    submission.verify = mode
    try:
        advice = session.call(SUBMIT, submission).advice.splitlines()
    except Refusal as refusal:
        if not refusal.message.endswith(_NO_QUEUE):
            raise
        lines = [re.sub(r"^Job \d+ ", "it ", each) for each in refusal.message.splitlines()[:-1]]
        return lines[:REASONS_SHOWN] or ["no queue suits it"]
    notes += [line for line in advice if line not in notes]
    return []


def _prepare(session: Session, job: dict[str, Any]) -> tuple[Submit, list[str]]:
    directory = os.path.join(os.path.expanduser("~"), os.path.expanduser(job["cwd"] or ""))
    try:
        os.chdir(directory)
    except OSError as error:
        raise Refusal(f"cannot use the folder {directory}: {error.strerror}") from None
    flags = flags_of("s")
    reader, request = Reader("qsub", flags, flags_of("sr")), Request("qsub", flags, {**os.environ})
    preset = ["-cwd"] * bool(job["cwd"]) + ["-b", "y", "-shell", "n"] * bool(job["command"])
    named = ["-N", job["name"]] if job["name"] else []
    given, stray = reader.command_line(preset + named + words_of(job["options"]))
    if stray:
        raise Refusal(f'"{stray[0]}" is not an option of qsub')
    operands = [*(job["command"] or ["script"]), *job["arguments"]]
    script = job["script"].encode() if job["script"] else b""
    defaults = reader.defaults(session.cell)
    describe_job(request, reader, defaults, given, operands, read_script=lambda _: script)
    if bool(request.fields["binary"]) != bool(job["command"]):
        raise Refusal("-b does not go with this request", "give `command` for a program")
    if "-verify" in request.switches:
        raise Refusal("-verify submits no job", "POST to jobs/check instead")
    if job["script"]:  # it has no file, which a retry could compare it with
        request.fields["command"] = "STDIN"
    request.variables |= job["environment"]
    notes: list[str] = []
    if "-V" in request.switches:
        notes.append("warning: -V passes on few variables, as there is no shell here: use -v")
    if request.is_on("-sync"):
        notes.append("warning: -sync has no effect here")
    submission = finish(request, session.cell, "qsub", notes.append)
    return submission, [*notes, *request.warnings, *likely_mistakes(submission.spec)]


def _request_in_words(spec: Mapping[str, Any]) -> dict[str, str]:
    slots = describe_slot_ranges(spec.get("slot_ranges", ()))
    parts = {
        "name": spec["name"],
        "slots": f"{slots} ({spec['pe']})" if spec.get("pe") else "1",
        "tasks": "{}-{}:{}".format(*spec["array"]) if spec.get("array") else "",
        "queues": ", ".join(spec.get("hard_queues", ())),
        "project": spec.get("project", ""),
        "folder": spec.get("cwd") or os.path.expanduser("~"),
        **dict(spec.get("hard_resources", ())),
    }
    return {name: value for name, value in parts.items() if value}
