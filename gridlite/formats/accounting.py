"""A line of Grid Engine's accounting file: 45 fields between colons."""

from typing import NamedTuple

from gridlite.text import printable


class Record(NamedTuple):
    qname: str
    hostname: str
    group: str
    owner: str
    jobname: str
    jobnumber: int
    account: str
    priority: int
    qsub_time: int
    start_time: int
    end_time: int
    failed: int
    exit_status: int
    ru_wallclock: int
    ru_utime: float = 0.0
    ru_stime: float = 0.0
    ru_maxrss: float = 0.0
    ru_ixrss: int = 0
    ru_ismrss: int = 0
    ru_idrss: int = 0
    ru_isrss: int = 0
    ru_minflt: int = 0
    ru_majflt: int = 0
    ru_nswap: int = 0
    ru_inblock: float = 0.0
    ru_oublock: int = 0
    ru_msgsnd: int = 0
    ru_msgrcv: int = 0
    ru_nsignals: int = 0
    ru_nvcsw: int = 0
    ru_nivcsw: int = 0
    project: str = "NONE"
    department: str = "defaultdepartment"
    granted_pe: str = "NONE"
    slots: int = 1
    # 0 for a job that is not an array.
    taskid: int = 0
    cpu: float = 0.0
    # In GiB-seconds, and `io` in GiB.
    mem: float = 0.0
    io: float = 0.0
    category: str = "NONE"
    iow: float = 0.0
    pe_taskid: str = "NONE"
    maxvmem: float = 0.0
    arid: int = 0
    ar_sub_time: int = 0


def to_line(record: Record) -> str:
    """No text can add a field or a line: a colon or a control character in it becomes "?"."""
    return ":".join(
        f"{value:.6f}" if type(value) is float else printable(str(value)).replace(":", "?")
        for value in record
    )
