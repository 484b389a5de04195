"""Writes the files that start gridlite's programs: scripts, and copies of the C launcher.

They run Python isolated and without `site`, which halves its start-up time, and keeps a user's
PYTHONPATH, PYTHONHOME or conda environment from breaking them. pip cannot install such a script:
it drops the flags of a #! line. So they are made here, with the paths of this installation.
"""

import os
import re
from collections.abc import Iterable
from importlib.util import find_spec

from gridlite.system.interpreter import python_command
from gridlite.system.programs import configured, write_if_changed

_PACKAGES = (
    *("gridlite", "gridlite_cli", "gridlite_master", "gridlite_execd", "gridlite_shepherd"),
    *("gridlite_api", "gridlite_drmaa", "gridlite_web", "gridlite_autoscale"),
    *("msgpack", "pydantic", "pydantic_core", "typing_extensions", "annotated_types"),
    *("typing_inspection", "uvloop", "psutil", "cryptography", "_cffi_backend"),
    *("psycopg", "psycopg_binary", "prometheus_client", "pynvml", "rich", "textual"),
    *("fastapi", "starlette", "anyio", "uvicorn", "h11", "click", "kubernetes", "yaml"),
)
# Linux before 5.1 cuts a longer #! line short.
_MAX_FIRST_LINE = 127


def _package_directories() -> list[str]:
    origins = (spec.origin for name in _PACKAGES if (spec := find_spec(name)) and spec.origin)
    directories = (os.path.dirname(origin.removesuffix("/__init__.py")) for origin in origins)
    return list(dict.fromkeys(directories))


def _head(command: tuple[str, ...]) -> str:
    """A #! line where one can hold the command, and else a line for bash, which Python skips."""
    line = f"#!{' '.join(command)}"
    if len(line.split()) == 2 and len(os.fsencode(line)) <= _MAX_FIRST_LINE:
        return line
    # Unlike dash, bash passes on every variable, and with -p it acts on none of the user's.
    words = " ".join(map(_quoted, command))
    return f"#!/bin/bash -p\n''''exec {words} \"$0\" \"$@\" # '''"


def _quoted(word: str) -> str:
    """For bash, in escapes that are also harmless inside a string of Python's."""
    escaped = re.sub(rb"[^\w ./:=-]", lambda byte: b"\\x%02x" % ord(byte[0]), os.fsencode(word))
    return f"$'{escaped.decode()}'"


def _code(module: str, call: str) -> str:
    return f"import sys\nsys.path += {_package_directories()!a}\nimport {module}\n{module}.{call}\n"


def command_to_run(module: str, call: str = "main()") -> list[str]:
    """One that runs `module.call`, and needs no file. Arguments may be added to it."""
    return [*python_command(), "-c", _code(module, call)]


def write_launcher(path: str, module: str, call: str) -> None:
    """A script that runs `module.call`."""
    write_if_changed(path, os.fsencode(f"{_head(python_command())}\n{_code(module, call)}"), 0o755)


def write_c_launchers(directory: str, commands: Iterable[str], module: str, call: str) -> None:
    """Copies of clients/launcher, which start their Python with `module.call`."""
    python = *python_command(), "-c", _code(module, call)
    for command in commands:
        program = configured("launcher", os.fsencode("\0".join((command, *python))))
        write_if_changed(f"{directory}/{command}", program, 0o755)
