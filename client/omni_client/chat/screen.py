"""The chat on a terminal: finished rows scroll away above a small region that is redrawn."""

import asyncio
import signal
import time
from contextlib import suppress

from prompt_toolkit.application import Application
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.layout import Dimension, HSplit, Layout, VerticalAlign, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.processors import ConditionalProcessor, DynamicProcessor, TabsProcessor
from prompt_toolkit.output import ColorDepth

from omni_client.chat import actions, keys, status
from omni_client.chat.frames import FramedOutput
from omni_client.chat.menu import Menu
from omni_client.chat.panels.keys import with_panels
from omni_client.chat.state import Chat
from omni_client.interact import editor
from omni_client.render.words import width_of
from omni_client.sdk.connection import Connection
from omni_client.terminal import ask_to_trust, out
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.new import Settled
from omni_protocol.requests.trust import Trust
from omni_protocol.settings import Settings

_FRAME_SECONDS = 1 / 30
# How long the rest of a key's escape sequence may take, and the second key of a chord.
_SEQUENCE_SECONDS, _CHORD_SECONDS = 0.05, 3


class _Screen:
    def __init__(self, daemon: Connection, settled: Settled, settings: Settings) -> None:
        self.chat = chat = Chat(daemon, settled.session, settings, actions.submit, self._redraw)
        self._menu = Menu(chat)
        self._output = FramedOutput()
        self._above: list[str] = []
        self._below: list[str] = []
        self._clock: asyncio.TimerHandle | None = None
        has_tabs = Condition(lambda: "\t" in chat.field.buffer.text)  # It is slow on long lines.
        tabs = ConditionalProcessor(TabsProcessor(char1=" ", char2=" "), has_tabs)
        self._input = BufferControl(
            chat.field.buffer, [DynamicProcessor(lambda: chat.composer.folds), tabs]
        )
        entry = Window(
            self._input,
            height=lambda: Dimension(min=1, max=self._input_rows),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=self._prefix,
        )
        above, below = (
            Window(FormattedTextControl(text), dont_extend_height=True)
            for text in (lambda: ANSI("\n".join(self._above)), lambda: ANSI("\n".join(self._below)))
        )
        self.app: Application[None] = Application(
            Layout(HSplit([above, entry, below], align=VerticalAlign.TOP), entry),
            key_bindings=with_panels(chat, keys.bindings(chat, self._menu)),
            output=self._output,
            color_depth=ColorDepth.DEPTH_4_BIT if out.has_colour else ColorDepth.DEPTH_1_BIT,
            include_default_pygments_style=False,
            erase_when_done=True,
            min_redraw_interval=_FRAME_SECONDS,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,
            before_render=self._before_frame,
            after_render=self._after_frame,
        )
        self.app.ttimeoutlen, self.app.timeoutlen = _SEQUENCE_SECONDS, _CHORD_SECONDS
        self.app.key_processor.before_key_press += self._before_key

    def _redraw(self) -> None:
        self.app.invalidate()

    @property
    def _input_rows(self) -> int:
        """Returns at least as many rows as the text needs, up to half the terminal."""
        most, field = max(1, out.size.lines // 2 - 2), self.chat.field
        text = self.chat.composer.folds.labelled(field.buffer.text[: most * out.size.columns])
        lines = f"{field.label}{text}".expandtabs(8).split("\n")
        # A control character takes two cells, and a wide one may be pushed to the next row.
        return min(most, sum(2 * len(line) // max(1, out.size.columns - 4) + 1 for line in lines))

    def _prefix(self, line: int, wraps: int) -> StyleAndTextTuples:
        label = self.chat.field.label
        if line or wraps:
            return [("", " " * min(width_of(label), 2))]
        return [("bold" if out.has_colour else "", label)]

    def _before_key(self, sender: object) -> None:
        self.chat.tip = ""
        self.chat.asking.key_pressed()
        self._input.buffer = self.chat.field.buffer
        self._redraw()

    def _before_frame(self, sender: object) -> None:
        chat = self.chat
        self._input.buffer = chat.field.buffer
        self._output.begin_frame()
        if rows := chat.scrollback.take():
            self.app.renderer.erase()
            self._output.write_raw("".join(f"{row}\r\n" for row in rows))
        if chat.owes_bell:
            chat.owes_bell = False
            self._output.write_raw("\a")
        self._output.name_window(status.window_title(chat))
        if chat.panel and chat.field is chat.panel:
            self._above, self._below = chat.panel.frame(out.size.lines - 1)
            return
        self._below = status.below(chat, self._menu)
        # A region as tall as the terminal would scroll, and leave copies of itself behind.
        room = max(1, out.size.lines - 1 - len(self._below) - self._input_rows)
        self._above = (chat.scrollback.provisional_rows(chat.work) + status.above(chat))[-room:]

    def _after_frame(self, sender: object) -> None:
        self._output.end_frame(
            self.app.renderer.last_rendered_screen, self.app.layout.current_window
        )
        self.chat.asking.drawn()
        if self._clock:
            self._clock.cancel()
        if self.chat.is_busy and self.chat.session.status == "running":
            pause = 1 - (time.time() - self.chat.turn_started) % 1
            self._clock = asyncio.get_running_loop().call_later(pause, self._redraw)

    async def run(self) -> None:
        with self._output.keeping_window_name(), suppress(EOFError):
            await self.app.run_async(handle_sigint=False)

    def stop(self) -> None:
        if self.app.is_running and not self.app.is_done:
            self.app.exit()


def _start(chat: Chat, settled: Settled) -> None:
    if settled.session.id:
        chat.open(settled.session.id)
        return
    chat.open_new(settled)
    if chat.link.call(ListSessions(cwd=settled.session.cwd, limit=1)).sessions:
        chat.scrollback.remark("Ctrl-S opens an earlier session.")


def _say_goodbye(chat: Chat) -> None:
    chat.scrollback.end_reply()
    if chat.session.id:
        going = "The turn goes on. " if chat.is_busy else ""
        chat.scrollback.remark(f"{going}Come back with `omni attach {chat.session.id}`.")
    with suppress(OSError):
        out.write("".join(f"{row}\n" for row in chat.scrollback.take()))


async def _run(daemon: Connection, settled: Settled, settings: Settings) -> None:
    screen = _Screen(daemon, settled, settings)
    chat = screen.chat
    for number in (signal.SIGHUP, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, screen.stop)
    _start(chat, settled)
    try:
        await screen.run()
    finally:
        with editor.keeping_on_failure() as written:
            if chat.composer.is_unsaved:
                written["MESSAGE.md"] = chat.composer.draft
            chat.leave()
    _say_goodbye(chat)
    chat.link.close()
    chat.others.link.close()


def run_chat(daemon: Connection, settled: Settled, settings: Settings) -> None:
    problem = settled.untrusted
    # A conversation can be read without trust, so there the question waits for the first send.
    if problem and not settled.session.message_count and ask_to_trust(problem):
        daemon.call(Trust(folder=problem.folder))
    asyncio.run(_run(daemon, settled, settings))
