"""Runs a host's daemons as systemd units."""

import os
import pwd
import subprocess
from importlib.resources import files

from gridlite import daemon
from gridlite.cell import Cell
from gridlite.disk import write_atomically
from gridlite.errors import Refusal
from gridlite.health import closed_to_users

UNIT_DIR = "/etc/systemd/system"
MASTER_USER = "gridlite"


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
                if _quoted(f"{cell.host_dir}/gridlite-{name}") not in file.read():
                    hint = "remove that cluster's units, or add --no-systemd"
                    raise Refusal(f"{path} belongs to another cluster", hint)
    os.makedirs(cell.host_dir, exist_ok=True)
    write_atomically(f"{cell.host_dir}/systemd", b"", 0o644, sync=True)


def start(cell: Cell, name: str) -> None:
    """Writes the units anew, as an upgrade may have changed them."""
    if name == "master":
        _give_to_master_user(cell)
    units = ["master"] if name == "master" else ["jobs", "shepherd", "execd"]
    for unit in units:
        _write_unit(cell, unit)
    _systemctl("daemon-reload")
    _systemctl("enable", "--now", *(f"gridlite-{unit}" for unit in units if unit != "jobs"))


def stop(name: str) -> None:
    _systemctl("stop", f"gridlite-{name}")


def _write_unit(cell: Cell, name: str) -> None:
    file = f"gridlite-{name}.service"
    text = (files(__package__) / "units" / file).read_text()
    if name != "jobs":
        writable = [cell.host_dir, *[cell.common] * (name == "master")]
        for placeholder, words in {
            "@PROGRAM@": [daemon.write_daemon_launcher(cell, name)],
            "@ENVIRONMENT@": [f"{key}={value}" for key, value in cell.variables().items()],
            "@WRITABLE@": writable,
        }.items():
            text = text.replace(placeholder, " ".join(map(_quoted, words)))
    write_atomically(f"{UNIT_DIR}/{file}", os.fsencode(text), 0o644, sync=True)


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _give_to_master_user(cell: Cell) -> None:
    try:
        user = pwd.getpwnam(MASTER_USER)
    except KeyError:
        options = "--system --user-group --no-create-home --home-dir / --shell /usr/sbin/nologin"
        _run("/usr/sbin/useradd", *options.split(), MASTER_USER)
        user = pwd.getpwnam(MASTER_USER)
    if os.stat(cell.master_dir).st_uid == user.pw_uid:
        return
    for entry in os.scandir(cell.master_dir):
        os.chown(entry, user.pw_uid, user.pw_gid, follow_symlinks=False)
    # Sticky: the master can add its socket and its accounting, but replace nothing of root's.
    for shared in cell.sockets_dir, cell.common:
        os.chown(shared, 0, user.pw_gid)
        os.chmod(shared, 0o1775)
    os.chown(cell.master_dir, user.pw_uid, user.pw_gid)


def _systemctl(*arguments: str) -> None:
    _run("systemctl", *arguments, hint="`journalctl -e -u 'gridlite-*'` has the daemons' own words")


def _run(*command: str, hint: str = "") -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise Refusal(f"`{' '.join(command)}` failed: {done.stderr.strip()}", hint)
