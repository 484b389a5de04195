"""What the master keeps for `gridlite web`. Both are spooled as lists, so fields go at the end."""

from typing import NamedTuple

from gridlite.gdi.messages.logins import LoginKind


class Login(NamedTuple):
    id: str
    user: str
    uid: int
    host: str
    kind: LoginKind
    read_only: bool
    label: str
    made_at: float
    expires_at: float
    # For a link: how long the browser's login lasts.
    seconds: float


class KeyedSubmission(NamedTuple):
    """A job that was submitted with a key, so that a repeat of the request finds it."""

    made_at: float
    digest: str
    job: int
