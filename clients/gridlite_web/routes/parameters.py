"""The types of parameters that several routes take, with their limits."""

import json
from typing import Annotated, TypeVar

from fastapi import Path, Query
from pydantic import BaseModel, ConfigDict, Field
from starlette.convertors import IntegerConvertor, register_url_convertor

from gridlite_api.documents import plain
from gridlite_web.auth import Reply

MAX_ID = (1 << 53) - 1
MAX_TASK = (1 << 31) - 1
MAX_PAGE = 1000

JobId = Annotated[int, Path(ge=1, le=MAX_ID)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Cursor = Annotated[str | None, Query(max_length=4000, description="`next` of the page before")]
_TASK_LIST = (
    r"^[0-9]{1,10}(-[0-9]{1,10}(:[0-9]{1,10})?)?(,[0-9]{1,10}(-[0-9]{1,10}(:[0-9]{1,10})?)?)*$"
)
Tasks = Annotated[str, Field(max_length=10_000, pattern=_TASK_LIST, examples=["3,7,20-29"])]
# A program can be given no NUL.
Word = Annotated[str, Field(max_length=128 << 10, pattern=r"^[^\x00]*$")]
Words = Annotated[list[Word], Field(max_length=10_000)]
Options = Annotated[
    Word | Words,
    Field(description="A list of words, or a string that is split as a shell would split it"),
]

Document = TypeVar("Document")


class _JobInPath(IntegerConvertor):
    """So that /jobs/check is not taken for a job."""

    regex = "[0-9]{1,20}"


register_url_convertor("job", _JobInPath())


class Body(BaseModel):
    # A misspelt key must not be dropped in silence.
    model_config = ConfigDict(extra="forbid", strict=True)


def reply(document: Document) -> Reply[Document]:
    return Reply(json.dumps(plain(document), separators=(",", ":")))
