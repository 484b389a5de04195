"""Runs a host's daemons as systemd units."""

import contextlib
import grp
import os
import pwd
import subprocess
from collections.abc import Iterable
from importlib.resources import files

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.system import daemon
from gridlite.system.disk import write_atomically
from gridlite.system.health import closed_to_users

UNIT_DIR = "/etc/systemd/system"
MASTER_USER = "gridlite"
_SYSTEM_ACCOUNT = "--system", "--no-create-home", "--home-dir", "/", "--shell", "/usr/sbin/nologin"


def are_possible() -> bool:
    """A machine that plays several hosts cannot give each the units."""
    is_one_host = "GRIDLITE_HOST" not in os.environ
    return not os.getuid() and is_one_host and os.path.isdir("/run/systemd/system")


def are_used(cell: Cell) -> bool:
    return os.path.exists(f"{cell.host_dir}/systemd")


def adopt(cell: Cell) -> None:
    """From now on, this host's daemons are started and stopped through systemd."""
    if closed := closed_to_users(cell):
        raise Refusal(
            f"other users cannot run gridlite, as {closed} is closed to them",
            "install it where all can read it, as in `python3 -m venv /opt/gridlite`",
        )
    for name in "master", "execd":
        if os.path.exists(path := f"{UNIT_DIR}/gridlite-{name}.service"):
            with open(path) as file:
                if _command([daemon.launcher_path(cell, name)]) not in file.read():
                    hint = "remove that cluster's units, or add --no-systemd"
                    raise Refusal(f"{path} belongs to another cluster", hint)
    os.makedirs(cell.host_dir, exist_ok=True)
    write_atomically(f"{cell.host_dir}/systemd", b"", 0o644, sync=True)


def start(cell: Cell, name: str) -> None:
    """Writes the units anew, as an upgrade may have changed them."""
    if name == "master":
        _give_to_master_user(cell)
    units = ["jobs", "shepherd", "execd"] if name == "execd" else [name]
    for unit in units:
        text = os.fsencode(unit_text(cell, unit))
        write_atomically(f"{UNIT_DIR}/gridlite-{unit}.service", text, 0o644, sync=True)
    _systemctl("daemon-reload")
    _systemctl("enable", "--now", *(f"gridlite-{unit}" for unit in units if unit != "jobs"))


def install(cell: Cell, name: str, *arguments: str) -> None:
    """Writes the unit of a client that runs all the time, and starts it anew."""
    text = os.fsencode(unit_text(cell, name, *arguments))
    write_atomically(f"{UNIT_DIR}/gridlite-{name}.service", text, 0o644, sync=True)
    _systemctl("daemon-reload")
    _systemctl("enable", f"gridlite-{name}")
    _systemctl("restart", f"gridlite-{name}")


def stop(name: str) -> None:
    _systemctl("stop", f"gridlite-{name}")


def unit_text(cell: Cell, name: str, *arguments: str) -> str:
    text = (files("gridlite_etc") / "systemd" / f"gridlite-{name}.service").read_text()
    if name != "jobs":
        writable = [cell.host_dir, *[cell.common] * (name == "master")]
        for placeholder, value in {
            # SELinux lets systemd run what is in /usr/bin, and that may then run any Python.
            "@PROGRAM@": _command(["/usr/bin/env", *daemon.command_for(cell, name), *arguments]),
            "@ENVIRONMENT@": _quoted(f"{key}={value}" for key, value in cell.variables().items()),
            "@WRITABLE@": _quoted(writable),
        }.items():
            text = text.replace(placeholder, value)
    return text


def _command(words: Iterable[str]) -> str:
    """In a command line, and only there, systemd expands variables."""
    return _quoted(words).replace("$", "$$")


def _quoted(words: Iterable[str]) -> str:
    escaped = (word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") for word in words)
    return " ".join(f'"{word}"' for word in escaped)


def master_user(cell: Cell) -> pwd.struct_passwd:
    """Is made if need be. Masters that share the accounting file must have one uid and one gid."""
    ids = _other_masters_user(cell)
    if ids and not ids[0]:
        raise Refusal(
            f"{cell.common}/accounting is root's, so the user {MASTER_USER} could not write it",
            "the head's master runs as root, and so must this one: join with --no-systemd",
        )
    try:
        user = pwd.getpwnam(MASTER_USER)
    except KeyError:
        if ids:
            _add_like_the_heads(cell, *ids)
        user = system_user(MASTER_USER)
    if ids and ids != (user.pw_uid, user.pw_gid):
        raise _differing_ids(cell, *ids)
    return user


def system_user(name: str) -> pwd.struct_passwd:
    """Is made if need be."""
    with contextlib.suppress(KeyError):
        return pwd.getpwnam(name)
    _run("/usr/sbin/useradd", "--user-group", *_SYSTEM_ACCOUNT, name)
    return pwd.getpwnam(name)


def _other_masters_user(cell: Cell) -> tuple[int, int] | None:
    """For a new standby, the ids under which the head writes the accounting, if that is shared."""
    is_set_up = os.path.isdir(cell.master_dir) and os.stat(cell.master_dir).st_uid
    if not (is_set_up or cell.host.lower() == cell.master_host.lower()):
        for name in "accounting.bookmark", "accounting":
            with contextlib.suppress(FileNotFoundError):
                found = os.stat(f"{cell.common}/{name}")
                return found.st_uid, found.st_gid
    return None


def _add_like_the_heads(cell: Cell, uid: int, gid: int) -> None:
    is_taken = any(each.pw_uid == uid for each in pwd.getpwall())
    if is_taken or any((g.gr_gid == gid) != (g.gr_name == MASTER_USER) for g in grp.getgrall()):
        raise _differing_ids(cell, uid, gid)
    _run("/usr/sbin/groupadd", "--system", "--force", f"--gid={gid}", MASTER_USER)
    _run("/usr/sbin/useradd", f"--uid={uid}", f"--gid={gid}", *_SYSTEM_ACCOUNT, MASTER_USER)


def _differing_ids(cell: Cell, uid: int, gid: int) -> Refusal:
    return Refusal(
        f"{cell.common}/accounting is shared, and is written as uid {uid} and gid {gid}, "
        f"which the user {MASTER_USER} does not have on {cell.host}",
        f"give {MASTER_USER} the same uid and gid on the head and on every standby",
    )


def _give_to_master_user(cell: Cell) -> None:
    user = master_user(cell)
    if os.stat(cell.master_dir).st_uid == user.pw_uid:
        return
    for entry in os.scandir(cell.master_dir):
        os.chown(entry, user.pw_uid, user.pw_gid, follow_symlinks=False)
    # Sticky: the master can add its socket and its accounting, but replace nothing of root's.
    for shared in cell.sockets_dir, *[cell.common] * (_other_masters_user(cell) is None):
        os.chown(shared, 0, user.pw_gid)
        os.chmod(shared, 0o1775)
    os.chown(cell.master_dir, user.pw_uid, user.pw_gid)


def _systemctl(*arguments: str) -> None:
    _run("systemctl", *arguments, hint="`journalctl -e -u 'gridlite-*'` has the daemons' own words")


def _run(*command: str, hint: str = "") -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise Refusal(f"`{' '.join(command)}` failed: {done.stderr.strip()}", hint)
