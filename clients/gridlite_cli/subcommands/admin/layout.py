"""Writes the folders and files of a cell."""

import contextlib
import fcntl
import os
import shlex
import tempfile
from collections.abc import Callable

from gridlite.cell import ARCH, Cell, cell_name
from gridlite.errors import Refusal
from gridlite.gdi.messages.admin import Enrolled
from gridlite.gdi.server.listener import listen_unix
from gridlite.system.disk import is_full, write_atomically
from gridlite.system.health import NOEXEC, is_noexec
from gridlite.system.launchers import write_c_launchers, write_launcher
from gridlite_cli.launch import COMMANDS
from gridlite_cli.subcommands.admin.site_files import write_site_files
from gridlite_drmaa import build as drmaa

# These start other programs, which must be children of the user's own process.
_SCRIPTS = ["gridlite", "qmake", "qmake_sge"]


def check_can_hold_commands(root: str) -> None:
    if is_noexec(root):
        raise Refusal(f"{root} {NOEXEC}", "set SGE_ROOT to a directory on another file system")


def check_can_hold_state(directory: str, cure: str) -> None:
    """Some network file systems lack what the daemons need, which would fail obscurely later."""
    with (
        tempfile.TemporaryDirectory(prefix=".probe.", dir=directory) as scratch,
        open(f"{scratch}/lock", "w") as file,
    ):
        probes: dict[str, Callable[[], object]] = {
            "locks": lambda: fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB),
            "symbolic links": lambda: os.symlink("lock", f"{scratch}/link"),
            "Unix sockets": lambda: listen_unix(scratch, "socket").close(),
        }
        for feature, probe in probes.items():
            try:
                probe()
            except OSError as error:
                if is_full(error):
                    raise
                lack = f"the file system of {directory} has no {feature}"
                raise Refusal(f"{lack}: {error.strerror}", cure) from None


def write_bootstrap(root: str, settings: dict[str, str]) -> None:
    common = f"{root}/{cell_name()}/common"
    os.makedirs(common, exist_ok=True)
    text = "".join(f"{name:<12} {value}\n" for name, value in settings.items())
    write_atomically(f"{common}/bootstrap", os.fsencode(text), 0o644, sync=True)


def write_common_files(cell: Cell) -> None:
    """What users and tools expect under $SGE_ROOT."""
    utilities = f"{cell.root}/utilbin/{ARCH}"
    for directory in cell.binaries, utilities, f"{cell.root}/util":
        os.makedirs(directory, exist_ok=True)
    write_c_launchers(
        cell.binaries, set(COMMANDS) - set(_SCRIPTS), "gridlite_cli.launch", "by_name()"
    )
    for directory, commands in (
        (cell.binaries, _SCRIPTS),
        (utilities, ["qrsh_starter", "qmake_shell", "drmaa_helper"]),
    ):
        for command in commands:
            write_launcher(f"{directory}/{command}", "gridlite_cli.launch", f"run({command!r})")
    write_atomically(f"{cell.root}/util/arch", f"#!/bin/sh\necho {ARCH}\n".encode(), 0o755)
    write_site_files(cell)

    variables = cell.variables() | {"SGE_ARCH": ARCH, "SGE_CLUSTER_NAME": f"p{cell.master_port}"}
    variables["DRMAA_LIBRARY_PATH"] = drmaa.library_path(cell)
    quoted = {name: shlex.quote(value) for name, value in variables.items()}
    quoted["PATH"] = shlex.quote(cell.binaries) + ':"$PATH"'
    if not (cell.private or cell.only_host):
        from gridlite_cli.subcommands.help.manual import write_pages

        # man looks beside the folders on PATH.
        write_pages(f"{cell.root}/bin/man")
    for name, text in {
        "act_qmaster": f"{cell.master_host}\n",
        "cluster_name": f"{variables['SGE_CLUSTER_NAME']}\n",
        "settings.sh": "".join(f"{n}={v}; export {n}\n" for n, v in quoted.items()),
        "settings.csh": "".join(f"setenv {n} {v}\n" for n, v in quoted.items()),
    }.items():
        write_atomically(f"{cell.common}/{name}", os.fsencode(text), 0o644)
    drmaa.install(cell)


def make_master_directories(cell: Cell) -> None:
    os.makedirs(cell.sockets_dir, exist_ok=True)
    os.makedirs(cell.master_dir, 0o700, exist_ok=True)


def write_master_note(cell: Cell, name: str, text: str) -> None:
    """The folder may be another user's, so no link in it is followed."""
    path, directory = f"{cell.master_dir}/{name}", os.stat(cell.master_dir)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", 0) as file:
        os.fchown(file.fileno(), directory.st_uid, -1)
        file.write(os.fsencode(text))
        os.fsync(file.fileno())


def save_membership(cell: Cell, head: str, key: bytes, enrolment: Enrolled) -> None:
    for directory in cell.sockets_dir, cell.execd_dir:
        os.makedirs(directory, exist_ok=True)
    for name, data, mode in (
        ("head", head.encode(), 0o644),
        ("authority.pem", enrolment.authority, 0o644),
        ("host.pem", enrolment.certificate + key, 0o600),
    ):
        write_atomically(f"{cell.execd_dir}/{name}", data, mode, sync=True)


def saved_port(cell: Cell) -> int:
    """That of the execd of a private cluster's host, or 0 if it has never had one."""
    with contextlib.suppress(FileNotFoundError), open(f"{cell.execd_dir}/port") as file:
        return int(file.read())
    return 0


def has_joined(cell: Cell) -> bool:
    return os.path.exists(f"{cell.execd_dir}/host.pem")


def is_head(cell: Cell) -> bool:
    return os.path.isdir(cell.master_dir)


def local_hosts(head: Cell) -> list[Cell]:
    """The hosts whose execd belongs on this machine."""
    if not head.private or head.only_host:
        return [head] if has_joined(head) else []
    names = sorted(os.listdir(head.state_dir), key=lambda name: (len(name), name))
    spelled = (head.master_host if name == head.master_host.lower() else name for name in names)
    return [cell for name in spelled if has_joined(cell := Cell(head.root, name))]
