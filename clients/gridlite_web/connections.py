"""Limits on connections, which uvicorn lacks: for each address, and on the time for a request."""

import asyncio
from collections import Counter

from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 4000
MAX_FROM_AN_ADDRESS = 1000
# For a request's head to arrive, and for the client to take any of a response that waits for it.
IDLE_SECONDS = 30

_by_address = Counter[str]()


class LimitedProtocol(H11Protocol):
    most = MAX_CONNECTIONS

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._address = self.client[0] if self.client else ""
        _by_address[self._address] += 1
        self._watch = self.loop.call_later(IDLE_SECONDS, self._check_progress, None, 0)
        # A proxy's connections come over a Unix socket, and stand for many clients.
        has_too_many = self._address and _by_address[self._address] > MAX_FROM_AN_ADDRESS
        if has_too_many or len(self.connections) > self.most:
            transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        _by_address[self._address] -= 1
        if not _by_address[self._address]:
            del _by_address[self._address]
        super().connection_lost(exc)

    def _check_progress(self, earlier_request: object, earlier_unsent: int) -> None:
        request, unsent = self.cycle, self.transport.get_write_buffer_size()
        is_awaiting_request = not unsent and (request is None or request.response_complete)
        if (is_awaiting_request and request is earlier_request) or 0 < earlier_unsent <= unsent:
            self.transport.abort()
        else:
            self._watch = self.loop.call_later(IDLE_SECONDS, self._check_progress, request, unsent)
