"""The screen of `gridlite top`."""

import asyncio
import signal
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Callable
from typing import ClassVar, TypeVar

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Footer, Input, Static, Tab, Tabs

from gridlite.cell import Cell
from gridlite.errors import Refusal
from gridlite.text import printable
from gridlite_api.session import Session
from gridlite_api.why.job import explain
from gridlite_cli.subcommands.jobs.top import snapshot
from gridlite_cli.subcommands.jobs.top.table import Table

HISTORY = 500
_HEIGHTS = "▁▂▃▄▅▆▇█"
# While a key is held down, the master is not asked about every job that goes by.
SETTLE_SECONDS = 0.15

Result = TypeVar("Result")


def run(options: Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refusal("top needs a terminal", "for scripts there is `qstat --json`")
    cell = Cell.find()
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    Top(cell, options.interval).run()
    return 0


class Top(App[None]):
    TITLE = "gridlite top"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Table"
    CSS = """
    #headline { text-style: bold; background: $primary; height: 1; padding: 0 1; }
    .trend { height: 1; padding: 0 1; color: $text-primary; }
    Table { height: 1fr; padding: 0 1; }
    #why-box { height: 38%; max-height: 14; border-top: solid $primary; padding: 0 1; }
    Input { display: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit", "quit"),
        Binding("right,tab", "switch(1)", "next view", key_display="→", priority=True),
        Binding("left,shift+tab", "switch(-1)", show=False, priority=True),
        Binding("slash", "filter", "filter"),
        Binding("escape", "unfilter", show=False),
    ]

    def __init__(self, cell: Cell, interval: float) -> None:
        super().__init__()
        self._cell = cell
        self._interval = interval
        self._snapshot: snapshot.Snapshot | None = None
        self._trends = {name: deque([" "] * HISTORY, HISTORY) for name in ("slots", "load")}

    def compose(self) -> ComposeResult:
        yield Static(id="headline", markup=False)
        for name in self._trends:
            yield Static(id=name, classes="trend")
        yield Tabs(*(Tab(name.capitalize(), id=name) for name in snapshot.COLUMNS))
        yield Table()
        yield Input(placeholder="text to look for", compact=True)
        with VerticalScroll(id="why-box", can_focus=False):
            yield Static(id="why")
        yield Footer()

    def on_mount(self) -> None:
        self.query_one(Tabs).can_focus = False
        self.query_one("#why-box").border_title = "why"
        self._watch()

    @work
    async def _watch(self) -> None:
        while True:
            try:
                self._snapshot = found = await self._ask(snapshot.take)
            except Refusal as refusal:
                self.query_one("#headline", Static).update(printable(refusal.message))
            else:
                self.query_one("#headline", Static).update(found.headline)
                self._extend_trend("slots", found.use)
                self._extend_trend("load", found.load)
                self._fill()
            await asyncio.sleep(self._interval)

    def _extend_trend(self, name: str, value: float) -> None:
        """On a fixed scale, on which the top is all slots in use, or a load of 1 for each core."""
        self._trends[name].append(_HEIGHTS[round(min(value, 1) * (len(_HEIGHTS) - 1))])
        label, line = f"{name:<5}{value:5.0%} ", self.query_one(f"#{name}", Static)
        line.update(label + "".join(self._trends[name])[-max(1, line.size.width - len(label)) :])

    async def _ask(self, question: Callable[[Session], Result]) -> Result:
        def ask() -> Result:
            with Session(self._cell, only_reads=True) as session:
                return question(session)

        return await asyncio.to_thread(ask)

    def _fill(self) -> None:
        view, wanted = self.query_one(Tabs).active, self.query_one(Input).value
        if self._snapshot and view:
            lines = self._snapshot.tables[view]
            if wanted:
                lines = [line for line in lines if any(wanted in cell for cell in line.cells)]
            self.query_one("#why-box").display = view == "jobs"
            self.query_one(Table).show(snapshot.COLUMNS[view], lines)

    def on_table_moved(self) -> None:
        self._explain()

    @work(exclusive=True, group="why")
    async def _explain(self) -> None:
        await asyncio.sleep(min(SETTLE_SECONDS, self._interval / 2))
        line, words = self.query_one(Table).chosen, []
        if line and isinstance(key := line.key, tuple):
            try:
                words = await self._ask(lambda session: explain(session, *key))
            except Refusal as refusal:
                words = [printable(refusal.message)]
        self.query_one("#why", Static).update(Text("\n".join(words)))

    def on_tabs_tab_activated(self) -> None:
        self._fill()

    def on_input_changed(self) -> None:
        self._fill()

    def on_input_submitted(self) -> None:
        self.query_one(Table).focus()

    def action_switch(self, direction: int) -> None:
        tabs = self.query_one(Tabs)
        (tabs.action_next_tab if direction > 0 else tabs.action_previous_tab)()

    def action_filter(self) -> None:
        self.query_one(Input).display = True
        self.query_one(Input).focus()

    def action_unfilter(self) -> None:
        self.query_one(Input).value = ""
        self.query_one(Input).display = False
        self.query_one(Table).focus()
