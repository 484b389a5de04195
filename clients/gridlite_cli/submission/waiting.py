"""Follows a job to its end."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]

from gridlite.errors import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from gridlite_cli.session import Session


def outcomes(session: Session, job: int) -> Iterator[list[Any]]:
    """[event, task ranges, exit status, signal, failed, reason, accounting line] as they come.

    The wait outlasts restarts of the daemons, and misses and repeats nothing.
    """
    after = 0
    while True:
        reply = session.ask("wait", {"job": job, "after": after}, patient=True)
        yield from reply["outcomes"]
        if reply["over"]:
            return
        after = reply["after"]


def interrupt_on_termination() -> None:
    """Makes SIGTERM raise KeyboardInterrupt, as SIGINT does."""
    _signal.signal(_signal.SIGTERM, _signal.default_int_handler)


def withdraw(session: Session, job: int) -> None:
    """Deletes a job that nobody is waiting for any more."""
    session.close()
    try:
        session.ask("delete", {"jobs": [(str(job), None)]})
    except Refusal as refusal:
        raise Refusal(refusal.message, f"job {job} has not been deleted") from None


def signal_name(number: int) -> str:
    import signal

    return next((each.name for each in signal.Signals if each == number), str(number))
