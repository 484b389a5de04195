"""The one exception that reaches users. Imports nothing, as every command loads it."""

# The status with which a shepherd refuses a task whose qrsh has a wrong rsh_command cached.
STALE_RSH_COMMAND = 78


class Refusal(Exception):
    """Something that cannot be done.

    `message` is worded as Grid Engine words it, since scripts parse it, and `status` is Grid
    Engine's exit status. `hint` is our own: the cause and the next step, a line for each thought.
    """

    def __init__(self, message: str, hint: str = "", status: int = 1) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.status = status


class Busy(Refusal):
    """A bound was reached. Nothing was done, and the same request may be sent again."""

    def __init__(self, message: str, retry_ms: int = 200) -> None:
        super().__init__(message)
        self.retry_ms = retry_ms


class Unreachable(Refusal):
    """The peer could not be reached, so it has not seen the request."""


class Interrupted(Refusal):
    """The connection ended before the reply, so the request may or may not have been done."""


class ProtocolError(Refusal):
    """The peer sent something that is not GDI. Its connection is closed."""
