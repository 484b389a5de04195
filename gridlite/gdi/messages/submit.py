"""Making new jobs."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from gridlite.gdi.message import EMPTY, Constraints, Message, Method, Number
from gridlite.model.tasks import TaskRange

# The value of -w.
Verification = Literal["", "e", "w", "n", "p", "v"]
# Fields of a JobSpec, by name. The master checks them, so that qsub need not load that class.
SpecFields = Mapping[str, Any]
# What to do, to which field of a JobSpec, and the key and the value of the entry.
ListEdit = tuple[Literal["set", "remove", "reset"], str, str, str]


class Submit(Message):
    spec: SpecFields
    hold: bool = False
    verify: Verification = ""
    strict: bool = False
    # They are made in `spec` already, but not in what the job's class gives it.
    edits: tuple[ListEdit, ...] = ()
    # The fields, each with an entry's key or "", that only a default file gave.
    implied: tuple[tuple[str, str], ...] = ()


class Submitted(Message):
    # 0 if the request only asked for a check (-w v or -w p).
    job: int = 0
    # What -w found, in Grid Engine's words.
    verdict: str = ""
    advice: str = ""
    # An immediate job (-now y) that found no free slots, and was removed. The first release reads
    # it by this name.
    turned_away: bool = False
    # Those of "name", "array" and "immediate" that the job's class or the verifier has changed.
    corrections: SpecFields = EMPTY
    # The job is that of an earlier `SubmitOnce`.
    is_repeat: bool = False


class SubmitOnce(Message):
    """For a day, the caller's repeats with the same key get the first job's id."""

    submit: Submit
    key: Annotated[str, Constraints(max_length=200)]
    # Of what the user asked for. The same key with another digest is refused.
    digest: Annotated[str, Constraints(max_length=64)]


class Retry(Message):
    job: Number
    # Hard resources are added to the job's own.
    changes: SpecFields = EMPTY
    # Only these of the tasks that failed.
    tasks: tuple[TaskRange, ...] | None = None
    # In place of the script that the job had.
    script: bytes = b""


class Retried(Message):
    """The new job, which has the tasks of the old one that failed.

    Its id is 0 if no task was left to retry, but some job could be told so.
    """

    job: int
    name: str
    count: int
    # As in "1-9:2,12". Empty unless it is an array.
    tasks: str
    # The jobs whose --after-ok now waits for the retries, and those that stay in state Eqw.
    resumed: Sequence[int] = ()
    still_stuck: Sequence[int] = ()
    advice: str = ""


SUBMIT = Method("submit", Submit, Submitted)
SUBMIT_ONCE = Method("submit_once", SubmitOnce, Submitted)
RETRY = Method("retry", Retry, Retried)
