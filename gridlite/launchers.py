"""Writes the scripts that start gridlite's programs.

They run Python isolated and without `site`, which halves its start-up time, and keeps a user's
PYTHONPATH, PYTHONHOME or conda environment from breaking them. pip cannot install such a script:
it drops the flags of a #! line. So they are made here, with the paths of this installation.
"""

import contextlib
import os
import sys
from importlib.util import find_spec

from gridlite.disk import write_atomically

_PACKAGES = (
    *("gridlite", "gridlite_cli", "gridlite_master", "gridlite_execd", "gridlite_shepherd"),
    *("msgpack", "pydantic", "pydantic_core", "typing_extensions", "annotated_types"),
    *("typing_inspection", "uvloop", "psutil", "cryptography", "_cffi_backend"),
    *("psycopg", "psycopg_binary", "prometheus_client", "pynvml", "rich", "textual"),
)


def _package_folders() -> list[str]:
    origins = (spec.origin for name in _PACKAGES if (spec := find_spec(name)) and spec.origin)
    folders = (os.path.dirname(origin.removesuffix("/__init__.py")) for origin in origins)
    return list(dict.fromkeys(folders))


def write_launcher(path: str, module: str, call: str) -> None:
    """The script runs `module.call`."""
    script = (
        f"#!{os.path.realpath(sys.executable)} -ISXutf8\n"
        "import sys\n"
        f"sys.path += {_package_folders()!a}\n"
        f"import {module}\n"
        f"{module}.{call}\n"
    )
    # One that is already right is left alone, so that daemons can be started on a full disk.
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if file.read() == os.fsencode(script):
            return
    write_atomically(path, os.fsencode(script), 0o755)
