"""What a run has used so far."""

from collections.abc import Iterable

from gridlite.model.runs import Progress, Usage
from gridlite_master.views.paging import Item


def usage_of(reports: Iterable[Progress]) -> Item | None:
    """In seconds, byte-seconds and bytes. None until a host has reported."""
    total = None
    for report in reports:
        total = total or Usage()
        total.add(report.usage)
    if total is None:
        return None
    return {name: getattr(total, name) for name in ("cpu", "mem", "io", "vmem", "maxvmem")}
