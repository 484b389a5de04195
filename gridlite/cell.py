"""Finds the cluster, and names the places where it keeps things on this host."""

import os

from gridlite.errors import Refusal

SHARED_ROOT = "/var/lib/gridlite"
MASTER_PORT = 6444
EXECD_PORT = 6445
ARCH = "lx-" + {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, os.uname().machine)


def this_host() -> str:
    """GRIDLITE_HOST lets one machine play several hosts."""
    return os.environ.get("GRIDLITE_HOST") or os.uname().nodename


def cell_name() -> str:
    return os.environ.get("SGE_CELL") or "default"


def private_root() -> str:
    """A private cluster's $SGE_ROOT. It has the host's name, as machines often share a home."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return f"{state}/gridlite/{os.uname().nodename}"


def machine_link(root: str) -> str:
    """A symbolic link that names the machine on which a private cluster runs, while it does."""
    return f"{root}/{cell_name()}/machine"


def machine_of(root: str) -> str:
    """The machine that runs the private cluster in `root`, or "" if none does."""
    try:
        return os.readlink(machine_link(root)).partition("/")[0]
    except OSError:
        return ""


def clusters_elsewhere() -> list[str]:
    """A hint for each private cluster that runs on another machine with this home directory."""
    parent, here = os.path.split(private_root())
    try:
        others = sorted(set(os.listdir(parent)) - {here})
    except OSError:
        return []
    machines = filter(None, (machine_of(f"{parent}/{name}") for name in others))
    return [f"you have a private cluster on {name}: log in there to use it" for name in machines]


def has_cell(root: str) -> bool:
    return os.path.exists(f"{root}/{cell_name()}/common/bootstrap")


def job_socket(job: int, task: int) -> str:
    """The socket of a parallel job's shepherd, in `Cell.sockets_dir`."""
    return f"job.{job}.{task}"


def port_from(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 6 and 0 < int(text) < 65536):
        raise Refusal(f'error: {variable} is "{text}", which is not a port from 1 to 65535')
    return int(text)


class Cell:
    """A cluster as seen from one host: `$SGE_ROOT/$SGE_CELL` and this host's local directories."""

    def __init__(self, root: str, host: str = "") -> None:
        self.root = os.path.abspath(root)
        self.name = cell_name()
        self.common = f"{self.root}/{self.name}/common"
        self.binaries = f"{self.root}/bin/{ARCH}"
        try:
            with open(f"{self.common}/bootstrap", "rb") as file:
                lines = [os.fsdecode(line).strip().split(None, 1) for line in file]
            self.settings = {line[0]: line[1] for line in lines if len(line) == 2}
            self.master_host = self.settings["master_host"]
            self.state_dir = self.settings["state_dir"]
            ports = int(self.settings["master_port"]), int(self.settings["execd_port"])
        except OSError as error:
            others = "".join(f"{line}\n" for line in clusters_elsewhere())
            raise Refusal(
                f'error: cell directory "{self.root}/{self.name}" doesn\'t exist',
                f"cannot read {error.filename}: {error.strerror}\n{others}"
                "start a private cluster with `gridlite up`, or source your cluster's settings.sh",
            ) from None
        except (KeyError, ValueError):
            raise Refusal(
                f'error: "{self.root}/{self.name}" is not a gridlite cell',
                f"{self.common}/bootstrap is damaged, or is another Grid Engine's\n"
                "check SGE_ROOT and SGE_CELL, or unset them to use your private cluster",
            ) from None
        self.private = self.settings.get("private") == "true"
        self.master_port = port_from("SGE_QMASTER_PORT", ports[0])
        self.execd_port = port_from("SGE_EXECD_PORT", ports[1])
        # A private cluster is out of the network's reach, until it is to take other machines.
        self.is_loopback_only = self.private and self.settings.get("networked") != "true"
        # Set if this copy of the cell is for one host alone, and the master is elsewhere.
        self.only_host = self.settings.get("only_host", "")
        if self.only_host and not host:
            host = self.only_host
        elif self.private and not host:
            host = os.environ.get("GRIDLITE_HOST") or self.master_host
        self.host = host or this_host()
        self.host_dir = f"{self.state_dir}/{self.host.lower()}"
        self.master_dir = f"{self.host_dir}/master"
        self.execd_dir = f"{self.host_dir}/execd"
        self.scaler_dir = f"{self.host_dir}/scaler"
        self.runs_dir = f"{self.execd_dir}/runs"
        # Open to every user: the sockets for commands, and those of parallel jobs' shepherds.
        self.sockets_dir = f"{self.host_dir}/sockets"
        # Open to the daemons alone.
        self.shepherds_dir = f"{self.execd_dir}/shepherds"
        # Where the shepherds of the first release listen.
        self.mailboxes_dir = f"{self.execd_dir}/mailboxes"

    @classmethod
    def find(cls) -> "Cell":
        """$SGE_ROOT's cluster, or else the user's private one, or else the shared one."""
        if root := os.environ.get("SGE_ROOT"):
            return cls(root)
        if not has_cell(private_root()) and has_cell(SHARED_ROOT):
            return cls(SHARED_ROOT)
        return cls(private_root())

    def master_setting(self, name: str) -> str:
        """A setting of this host's master, such as "port". Each is a file. Empty if unset."""
        try:
            with open(f"{self.master_dir}/{name}", "rb") as file:
                return os.fsdecode(file.read()).strip()
        except FileNotFoundError:
            return ""

    def client_socket(self, daemon: str) -> str:
        """The socket's name has the master's port, which is what tells clusters apart."""
        return f"{daemon}.{self.master_port}"

    def variables(self) -> dict[str, str]:
        """What a process needs in its environment to find this cluster."""
        return {
            "SGE_ROOT": self.root,
            "SGE_CELL": self.name,
            "SGE_QMASTER_PORT": str(self.master_port),
            "SGE_EXECD_PORT": str(self.execd_port),
        }
