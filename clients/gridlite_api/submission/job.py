"""Reads all that describes a new job, and looks for mistakes that would show only when it runs."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.formats.flags import BAD_USAGE, Option
from gridlite.formats.job_options.request import Request
from gridlite.formats.job_options.values import default_name
from gridlite.gdi.messages.submit import Submit
from gridlite.system.files import read_all, read_bytes
from gridlite_api.submission.aliases import aliases_for
from gridlite_api.submission.sources import Reader
from gridlite_api.submission.sweeps import add_tasks

NO_INPUT, UNREADABLE = 4, 14
_BOM = b"\xef\xbb\xbf"
_SHELLS = ("sh", "bash", "dash", "ksh", "mksh", "zsh", "csh", "tcsh")
_OTHER_SYSTEMS = {"#SBATCH": "Slurm", "#PBS": "PBS", "#BSUB": "LSF"}
_CANNOT_READ = "Unable to read script file because of error:"


def describe_job(
    request: Request,
    reader: Reader,
    defaults: list[Option],
    options: list[Option],
    operands: list[str],
    binary: bool = False,
    read_script: Callable[[str], bytes] | None = None,
) -> None:
    """Fills `request`. The command line wins over the script, and the script over the defaults."""
    prefix = "#$"
    for flag, given, _ in defaults + options:
        if flag == "-b":
            binary = given[0].lower().startswith("y")
        elif flag == "-C":
            prefix = given[0]
    command = operands[0] if operands else ""
    script, directives = b"", []
    if not binary:
        request.apply(defaults + options)  # reports a bad option before waiting for stdin
        script = (read_script or _read_script)(command)
        command = command if command not in ("", "-") else "STDIN"
        directives = reader.directives(script, prefix, command)
    request.apply([("-clear", [], ""), ("-hard", [], "")])
    for source in defaults, directives, options:
        request.override(source)
    if defaults and "job_class" in request.fields:
        request.note_implied(directives, options)
    if not directives:
        request.warnings |= dict.fromkeys(_foreign_directives(script, prefix, command))
    fields = request.fields
    fields |= {"binary": binary, "command": command, "arguments": operands[1:], "script": script}
    fields.setdefault("name", default_name(command, binary))


def finish(request: Request, cell: Cell, client: str, say: Callable[[str], None]) -> Submit:
    """What goes to the master, once the verifiers of -jsv have passed it. `say` gets their logs."""
    add_tasks(request)
    job = request.submission(cell.host)
    if request.verifiers and "-verify" not in request.switches:
        from gridlite_api.submission.verifiers import run_verifiers

        # The command line's comes first, and the cluster's sge_request has the last word.
        job = run_verifiers(request.verifiers[::-1], job, cell, client, say)
    if cwd := job.spec.get("cwd"):
        named = f"{cell.common}/sge_aliases", os.path.expanduser("~/.sge_aliases")
        files = list(filter(os.path.exists, named))
        if files and (aliases := aliases_for(cwd, cell.host, files)):
            job.spec = {**job.spec, "path_aliases": aliases}
    return job


def require_command(request: Request, command: str) -> None:
    if not request.fields["command"]:
        raise Refusal(f"{command}: command required for a binary job", status=BAD_USAGE)


def likely_mistakes(fields: Mapping[str, Any]) -> list[str]:
    found = _saved_on_windows(fields)
    if (image := fields.get("container", "")).startswith("/") and not os.path.exists(image):
        found.append(f"warning: there is no image {image} here: the job's host must have it")
    cwd = fields.get("cwd") or os.path.expanduser("~")
    streams = ("stdout",) if fields.get("merge_streams") else ("stdout", "stderr")
    directories = [os.path.dirname(dict(fields.get(stream, ())).get("", "")) for stream in streams]
    for directory in dict.fromkeys(
        os.path.join(cwd, os.path.expanduser(each)) for each in directories
    ):
        if directory.startswith("/") and "$" not in directory and not os.path.isdir(directory):
            found.append(
                f"warning: there is no folder {directory.rstrip('/')} here: "
                "unless its host has one, the job will stop in state Eqw"
            )
    return found


def _foreign_directives(script: bytes, prefix: str, name: str) -> list[str]:
    text = b"\n" + script.removeprefix(_BOM)
    return [
        f"warning: the {mark} lines of {name} are for {system}, and have no effect: "
        "write qsub's options after #$"
        for mark, system in _OTHER_SYSTEMS.items()
        if mark != prefix and any(f"\n{mark}{blank}".encode() in text for blank in " \t")
    ]


def _saved_on_windows(fields: Mapping[str, Any]) -> list[str]:
    script, name = fields["script"], fields["command"]
    marks = {"CRLF line ends": b"\r\n" in script, "a byte order mark": script.startswith(_BOM)}
    if b"\r" in script and b"\n" not in script:
        return [f"warning: the lines of {name} end in CR; `tr '\\r' '\\n'` mends that"]
    if not any(marks.values()):
        return []
    first_line = os.fsdecode(script.removeprefix(_BOM).partition(b"\n")[0])
    named = first_line[2:] if first_line.startswith("#!") else "sh"
    interpreter = dict(fields.get("shells", ())).get("") or named
    if not any(os.path.basename(word) in _SHELLS for word in interpreter.split()):
        return []
    return [
        f"warning: {name} has {' and '.join(mark for mark in marks if marks[mark])}, "
        "which a shell takes for part of its commands",
        f"mend it with `dos2unix {name}`, or `sed -i '1s/^\\xef\\xbb\\xbf//; s/\\r$//' {name}`",
    ]


def _read_script(path: str) -> bytes:
    try:
        from_stdin = path in ("", "-")
        script = read_all(sys.stdin.buffer, "stdin") if from_stdin else read_bytes(path)  # type: ignore[arg-type]
    except OSError as error:
        status = NO_INPUT if isinstance(error, IsADirectoryError) else UNREADABLE
        hint = "for a program on the job's PATH, add -b y" if not os.path.lexists(path) else ""
        message = f"{_CANNOT_READ} error opening {error.filename}: {error.strerror}"
        raise Refusal(message, hint, status) from None
    if from_stdin and not script:
        raise Refusal(f"{_CANNOT_READ} no input read from stdin", "name a script", NO_INPUT)
    if script.startswith((b"\xff\xfe", b"\xfe\xff")):
        cure = "it is in UTF-16, which no shell reads: save it as UTF-8"
        raise Refusal(f"{_CANNOT_READ} error reading from file {path}", cure, NO_INPUT)
    if script.startswith(b"\x7fELF"):
        cure = "it is a compiled program, not a script: add -b y"
        raise Refusal(f"{_CANNOT_READ} error reading from file {path}", cure, NO_INPUT)
    return script
