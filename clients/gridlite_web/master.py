"""The server's own requests to the master: for logins, and for what every user may see."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gridlite.cell import Cell
from gridlite.errors import ConnectionLost, Unreachable
from gridlite.gdi.message import Item, Method, PagedMethod, Reply, Request
from gridlite_api.session import Session

THREADS = 4
# After this the page says that the master is away, although the request may yet be answered.
ANSWER_SECONDS = 10

Result = TypeVar("Result")


class Master:
    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self._threads = ThreadPoolExecutor(THREADS, "master")
        self._own = threading.local()

    async def run(self, work: Callable[[Session], Result]) -> Result:
        done = asyncio.get_running_loop().run_in_executor(self._threads, self._run, work)
        try:
            return await asyncio.wait_for(done, ANSWER_SECONDS)
        except TimeoutError:
            raise Unreachable(f"the master has not answered for {ANSWER_SECONDS} s") from None

    async def call(self, method: Method[Request, Reply], request: Request) -> Reply:
        return await self.run(lambda session: session.call(method, request))

    async def page(
        self, method: PagedMethod[Request, Item], request: Request, after: object
    ) -> tuple[list[Item], object]:
        body = vars(request) | {"after": after}
        page = await self.run(lambda session: method.read_reply(session.send(method.name, body)))
        return page.items, page.next

    async def pages(
        self, method: PagedMethod[Request, Item], request: Request
    ) -> AsyncIterator[list[Item]]:
        items, after = await self.page(method, request, None)
        yield items
        while after is not None:
            items, after = await self.page(method, request, after)
            yield items

    async def all(self, method: PagedMethod[Request, Item], request: Request) -> list[Item]:
        return [item async for items in self.pages(method, request) for item in items]

    def _run(self, work: Callable[[Session], Result]) -> Result:
        # The cell is read anew after a failure, as a private master may come back on another port.
        session = vars(self._own).pop("session", None) or Session(Cell(self.cell.root), True)
        self._own.session = session
        try:
            return work(session)
        except (Unreachable, ConnectionLost):
            vars(self._own).pop("session").close()
            raise
