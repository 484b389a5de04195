"""What transitions leave to be done. Nothing is sent until the records beside it are on disk."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Outcome(NamedTuple):
    """What those who wait for a job are told about some of its tasks."""

    # "ended", "deleted", or "error" for a task that is now in state Eqw.
    event: str
    # Task ids, as (first, last, step).
    tasks: list[tuple[int, int, int]]
    exit_status: int = 0
    signal: int = 0
    failed: int = 0
    reason: str = ""


class HistoryEntry(NamedTuple):
    job: int
    name: str
    owner: str
    time: float
    # A line of the accounting file, or nothing.
    line: str = ""
    # Our own words on why it failed.
    reason: str = ""
    outcome: Outcome | None = None


class Message(NamedTuple):
    host: str
    session: int
    kind: str
    body: object


class Mail(NamedTuple):
    mailer: str
    to: tuple[str, ...]
    subject: str
    text: str


@dataclass(slots=True)
class Effects:
    # The (kind, key) of each record to be written as it then is, or deleted if it is gone.
    changed: set[tuple[str, str]] = field(default_factory=set)
    history: list[HistoryEntry] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    # Jobs that have started, ended or failed, for whoever waits for them.
    news: set[int] = field(default_factory=set)
    mail: list[Mail] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.changed or self.history or self.messages or self.news or self.mail)
