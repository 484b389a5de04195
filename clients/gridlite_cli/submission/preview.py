"""-verify: shows a job as `qstat -j` would, instead of submitting it."""

from __future__ import annotations

from gridlite_cli.reports.job_text import describe
from gridlite_cli.reports.printing import print_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def preview(spec: dict[str, Any]) -> int:
    print_lines(describe({"spec": spec}))
    return 0
