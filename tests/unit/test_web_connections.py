"""The web server's limits on connections, on real sockets."""

import asyncio
import contextlib
import socket

import pytest
import uvicorn

from gridlite_web import connections
from harness import PATIENCE


async def endless_answer(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    has_hung_up = asyncio.ensure_future(asyncio.gather(receive(), receive()))
    while not has_hung_up.done():
        await send({"type": "http.response.body", "body": bytes(1 << 16), "more_body": True})
        await asyncio.sleep(0)


@contextlib.asynccontextmanager
async def serving():
    """Yields its address, and the set of its connections."""
    options = {"http": connections.LimitedProtocol, "lifespan": "off", "log_config": None}
    (config := uvicorn.Config(endless_answer, ws="none", **options)).load()
    state = uvicorn.Server(config).server_state
    server = await asyncio.get_running_loop().create_server(
        lambda: connections.LimitedProtocol(config, state, {}), "127.0.0.1", 0
    )
    async with asyncio.timeout(PATIENCE):
        yield server.sockets[0].getsockname(), state.connections
    server.close()


@pytest.mark.parametrize("sent", [b"", b"GET / HT", b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"])
async def test_a_client_that_stops_sending_or_reading_is_dropped(sent, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.2)
    async with serving() as (address, open):
        with socket.create_connection(address) as client:
            client.sendall(sent)
            while not open:
                await asyncio.sleep(0)
            while open:
                await asyncio.sleep(0.02)
    assert not connections._by_address


async def test_an_address_has_only_so_many_connections(monkeypatch):
    monkeypatch.setattr(connections, "MAX_FROM_AN_ADDRESS", 2)
    monkeypatch.setattr(connections, "IDLE_SECONDS", 10 * PATIENCE)
    async with serving() as (address, open):
        streams = [await asyncio.open_connection(*address) for _ in range(3)]
        assert await streams[-1][0].read() == b"" and len(open) == 2
        for _, writer in streams:
            writer.close()
        while open:
            await asyncio.sleep(0.02)
