"""Runs jobs from Python. The cluster is the one that `qsub` would use."""

from gridlite.errors import Refusal
from gridlite_api.executor import Executor, JobFailed
from gridlite_api.jobs import Result, Status, cancel, status, submit, submit_script, wait
from gridlite_cli.following import TaskEnd

__all__ = [
    "Executor", "JobFailed", "Refusal", "Result", "Status", "TaskEnd",
    "cancel", "status", "submit", "submit_script", "wait",
]  # fmt: skip
