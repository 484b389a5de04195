"""A stream of what happens to jobs, as server-sent events."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Iterator
from itertools import islice
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse

from gridlite.errors import Refusal
from gridlite.gdi.messages.waiting import FOLLOW, Follow, JobOutcome
from gridlite_api.documents import plain
from gridlite_web.auth import Caller, Who, check_login
from gridlite_web.live.job_index import JobIndex
from gridlite_web.operations.summaries import job_document

POLL_SECONDS = 0.5
# How often a quiet stream shows that it is alive, and its token is checked again.
PING_SECONDS = 10
# A proxy checks its users only when they connect, and they resume where they left off.
STREAM_SECONDS = 3600
EVENTS_AT_ONCE = 500
_ID = r"^[0-9]{1,18}\.[0-9]{1,6}\.[0-9a-f]{1,16}\.[0-9]{1,18}$"

_EVENT = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "event": {"enum": ["ready", "job", "task", "error"]},
        "data": {"type": "string", "contentMediaType": "application/json"},
    },
}

routes = APIRouter(tags=["events"])


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


class Position(NamedTuple):
    """An event's id."""

    # The history has been sent up to this entry, and so many of the user's outcomes beyond it.
    history: int
    outcomes: int
    # Jobs have been sent up to this version, of the index with this name.
    index_name: str
    version: int

    def __str__(self) -> str:
        return ".".join(map(str, self))


@routes.get(
    "/events",
    response_class=StreamingResponse,
    responses={200: {"content": {EventStream.media_type: {"schema": _EVENT}}}},
)
async def stream_events(
    who: Who,
    user: Annotated[str, Query(max_length=200, description="You by default")] = "",
    after: Annotated[str | None, Query(pattern=_ID, description="An event's id")] = None,
    last_event_id: Annotated[str | None, Header(pattern=_ID)] = None,
    seconds: Annotated[int, Query(ge=0, le=STREAM_SECONDS)] = STREAM_SECONDS,
) -> StreamingResponse:
    """`job` has a job as it now is. `task` tells, once, that tasks ended or stopped in error.

    It begins now, or after the given event, and ends after `seconds`.
    """
    if user == "*":
        raise Refusal("a stream is of one user's jobs")
    jobs = who.service.jobs
    who.service.streams.check(who.user)
    index = await jobs.current()
    position = Position(jobs.history, 0, jobs.name, index.version)
    if given := last_event_id or after:
        history, outcomes, name, version = given.split(".")
        position = Position(min(int(history), jobs.history), int(outcomes), name, int(version))
    stream = _Stream(who, user or who.user, position).events(time.monotonic() + seconds)
    return EventStream(stream, headers={"X-Accel-Buffering": "no"})


class _Stream:
    def __init__(self, who: Caller, owner: str, position: Position) -> None:
        self._who, self._owner, self._position = who, owner, position

    async def events(self, deadline: float) -> AsyncIterator[str]:
        service, pinged_at = self._who.service, time.monotonic()
        try:
            with service.streams.taken(self._who.user):
                yield self._event("ready", {})
                while not service.stopping.is_set():
                    async for text in self._news():
                        yield text
                    if time.monotonic() >= deadline:
                        return
                    if time.monotonic() - pinged_at > PING_SECONDS:
                        pinged_at = time.monotonic()
                        if self._who.secret:
                            await check_login(service, self._who.secret)
                        yield f"id: {self._position}\n: ping\n\n"
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(service.stopping.wait(), POLL_SECONDS)
        except Refusal as refusal:
            error = {"code": refusal.code, "message": refusal.message, "hint": refusal.hint}
            yield self._event("error", error)

    async def _news(self) -> AsyncIterator[str]:
        jobs = self._who.service.jobs
        index = await jobs.current()
        # While there are newer entries, the master answers at once.
        while self._position.history < jobs.history:
            request = Follow(after=self._position.history, owners=(self._owner,))
            reply = await self._who.service.master.call(FOLLOW, request)
            yield "".join(map(self._task_event, reply.outcomes[self._position.outcomes :]))
            self._position = self._position._replace(history=reply.after, outcomes=0)
        if self._position.index_name != jobs.name:
            self._position = self._position._replace(index_name=jobs.name, version=0)
        events = self._job_events(index)
        while batch := "".join(islice(events, EVENTS_AT_ONCE)):
            yield batch

    def _task_event(self, outcome: JobOutcome) -> str:
        self._position = self._position._replace(outcomes=self._position.outcomes + 1)
        names = "job", "event", "tasks", "exit_status", "signal", "failed", "reason"
        return self._event("task", {name: getattr(outcome, name) for name in names})

    def _job_events(self, index: JobIndex) -> Iterator[str]:
        newest = index.version
        for version, job in index.changed_since(self._position.version):
            if job.owner == self._owner:
                self._position = self._position._replace(version=version)
                yield self._event("job", job_document(job))
        self._position = self._position._replace(version=newest)

    def _event(self, name: str, document: object) -> str:
        return f"id: {self._position}\nevent: {name}\ndata: {json.dumps(plain(document))}\n\n"
