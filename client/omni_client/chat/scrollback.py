"""One session's conversation as rows for the terminal's scrollback, each written once."""

import os
import re
from collections.abc import Sequence
from itertools import accumulate

from msgspec.structs import replace

from omni_client.chat import tool_calls
from omni_client.chat.markdown import MarkdownStream
from omni_client.chat.rows import row, width, wrapped
from omni_client.chat.work import tail_rows
from omni_client.render.inbox import item_block
from omni_client.render.transcript import in_order
from omni_client.render.words import counted
from omni_client.terminal import Style, out
from omni_protocol.errors import Problem
from omni_protocol.messages import (
    Attachment,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    first_line,
    is_attached,
    split_aside,
    split_command,
    split_shell,
    text_of,
)
from omni_protocol.requests.versions import Versions
from omni_protocol.settings import Answer
from omni_protocol.views import (
    CallSummary,
    InboxItem,
    LiveWork,
    Session,
    ShownMessage,
    ShownNote,
    Transcript,
)

_PROMPT_LINES, _SHORT_REQUEST_LINES = 30, 12
_PROMPT_CHARACTERS, _BACKLOG_CHARACTERS = 5000, 100_000
_NOTICE, _SUMMARY = "[Notice from omni]", re.compile(r"<summary>([^<]+)")


def _recent(messages: list[ShownMessage]) -> list[ShownMessage]:
    """Returns the last message, and as many before it as can be drawn quickly."""
    sizes = accumulate(len(message.text) for message in reversed(messages))
    return messages[-max(1, sum(size <= _BACKLOG_CHARACTERS for size in sizes)) :]


def _gist(text: str) -> str:
    """Returns one line for a message that omni or the engine wrote in the user's place."""
    summary = _SUMMARY.search(text) if text.startswith("<task-notification>") else None
    return first_line(summary[1] if summary else text.removeprefix(_NOTICE).strip(), width())


def _rendered(text: str) -> list[str]:
    markdown = MarkdownStream()
    return markdown.feed(text) + markdown.finish()


class Scrollback:
    def __init__(self) -> None:
        self._rows: list[str] = []
        self._last_block = ""
        self._reset("")

    def _reset(self, cwd: str) -> None:
        self._cwd = cwd
        self._shown: list[tuple[int | None, str] | None] = []
        """The index and id of each message so far, and None for each note."""
        self._calls: dict[str, tool_calls.Call] = {}
        self._ended: set[str] = set()
        """The commands whose result is shown. The live work may still list their output."""
        self._requests: dict[str, InboxItem] = {}
        self._versions: dict[str, Versions] = {}
        self._last_prompt = ""
        self.shell_command = ""
        """The command that is running, if it was typed here."""
        self._forget_reply()

    def _forget_reply(self) -> None:
        self._markdown = MarkdownStream()
        self._reply: list[str] = []
        self._pieces_fed = 0
        self._thinking = ""

    # Rows that wait to be written

    def take(self) -> list[str]:
        self._feed()
        rows, self._rows = self._rows, []
        return rows

    def add(self, rows: list[str], block: str = "") -> None:
        """Adds rows after a blank one, unless they continue the block of the same name."""
        self._feed()
        self._append(rows, block)

    def _append(self, rows: list[str], block: str) -> None:
        if rows:
            self._rows += rows if block and block == self._last_block else ["", *rows]
            self._last_block = block

    def _feed(self) -> None:
        """Renders the new text of the reply. It runs once for each frame, not for each delta."""
        if fresh := "".join(self._reply[self._pieces_fed :]):
            self._pieces_fed = len(self._reply)
            self._append(self._markdown.feed(fresh), "reply")

    def provisional_rows(self, work: LiveWork) -> list[str]:
        """Returns the rows that may still change, which go under those from `take`."""
        rows = self._markdown.preview()
        if rows and self._last_block != "reply":
            rows.insert(0, "")
        if self._thinking and not self._reply:
            rows += ["", *wrapped(self._thinking[-width() * 6 :], "dim", mark="  ")[-3:]]
        asked = {request.call for request in self._requests.values() if self.ends_with(request)}
        elsewhere = asked | {agent.call for agent in work.agents}
        running = []
        for call in self._calls.values():
            if call.id not in elsewhere:
                running.append(row(("○ ", "yellow"), tool_calls.title(call, self._cwd)))
                running += tail_rows(work.output.get(call.id, ""))
        if not (self._calls or work.agents):  # This output is that of the user's own command.
            running = [row((f"! {self.shell_command}", "magenta"))] if self.shell_command else []
            running += tail_rows(
                "".join(text for key, text in work.output.items() if key not in self._ended)
            )
        return rows + ([""] if running and self._last_block != "tool" else []) + running

    def ends_with(self, request: InboxItem) -> bool:
        """Whether the request's heading is visible above the input, with no call between."""
        is_short = request.kind == "plan" or request.detail.count("\n") < _SHORT_REQUEST_LINES
        return self._last_block == request.id and is_short and len(self._calls) <= 1

    def remark(self, text: str, style: Style = "dim") -> None:
        self.add(wrapped(text, style, mark="※ "), "note")

    def problem(self, problem: Problem) -> None:
        self.remark(problem.message, "red")
        if problem.hint:
            self.add(wrapped(problem.hint, "dim", mark="  "), "note")

    # Whole transcripts

    def begin(
        self, transcript: Transcript, heading: str, versions: Sequence[Versions] = ()
    ) -> None:
        session = transcript.session
        self.end_reply()
        self._reset(session.cwd)
        self._versions = {place.message: place for place in versions}
        folder = re.sub(rf"^{re.escape(os.path.expanduser('~'))}(?=/|$)", "~", session.cwd)
        self.add([row(("── ", "dim"), (heading, "bold"), (f"  {folder}", "dim"))])
        transcript = replace(transcript, messages=_recent(transcript.messages))
        if earlier := session.message_count - len(transcript.messages):
            self.remark(f"{counted(earlier, 'earlier message')}: PgUp")
        for item in in_order(transcript):
            self.item(item)

    def moved(self, session: Session) -> None:
        self._cwd = session.cwd

    @property
    def next_index(self) -> int:
        return next(((key[0] or 0) + 1 for key in reversed(self._shown) if key), 0)

    def agrees_with(self, transcript: Transcript) -> bool:
        """Whether that history has only grown from the one that was shown."""
        ids = dict(filter(None, self._shown))
        return self.next_index <= transcript.session.message_count and all(
            ids.get(message.index, message.id) == message.id for message in transcript.messages
        )

    def catch_up(self, transcript: Transcript) -> None:
        """Adds what follows the newest shown message that `transcript` still holds."""
        items = list(in_order(transcript))
        places = {item.id: at for at, item in enumerate(items) if isinstance(item, ShownMessage)}
        notes = 0
        while self._shown and not ((last := self._shown[-1]) and last[1] in places):
            if self._shown.pop() is None:
                notes += 1
        start = places[last[1]] + 1 if self._shown and last else 0
        self._shown += [None] * notes
        for item in items[start:]:
            if notes and isinstance(item, ShownNote):
                notes -= 1
            else:
                self.item(item)

    # The reply that is streaming

    def stream(self, text: str) -> None:
        if text and not self._reply:
            self._finish_thinking()
        self._reply += [text] if text else []

    def think(self, text: str) -> None:
        self._thinking += text

    def resume_reply(self, thinking: str, text: str) -> None:
        """Takes the whole reply so far, of which a part may have been shown."""
        self._thinking, shown = thinking or self._thinking, "".join(self._reply)
        if text.startswith(shown):
            self.stream(text[len(shown) :])

    def end_reply(self) -> None:
        self._feed()
        if not self._reply:
            self._finish_thinking()
        self._append(self._markdown.finish(), "reply")
        self._forget_reply()

    def end_turn(self) -> None:
        self.end_reply()
        for call in self._calls.values():
            self.add([row(("○ ", "dim"), tool_calls.title(call, self._cwd))], "tool")
        self._calls.clear()
        self.shell_command = ""

    def _finish_thinking(self) -> None:
        if self._thinking.strip():
            self.add([row((f"∴ {first_line(self._thinking, width())}", "dim"))])

    # Single items

    def request(self, item: InboxItem) -> None:
        """Shows a request in full. The terminal wraps it, and nothing is cut."""
        if item.id in self._requests:
            return
        self._requests[item.id] = item
        if item.kind == "plan":
            self.plan("The plan", item.detail, item.id)
        elif item.questions:  # The input shows each of them in turn, with its choices.
            is_form = not item.summary.startswith(first_line(item.questions[0].text)[:20])
            rows = wrapped(
                item.summary if is_form else "The agent asks", "bold", "yellow", mark="? "
            )
            if is_form and not item.summary.endswith(item.detail):
                rows += wrapped(item.detail, mark="  ")
            self.add(rows, item.id)
        else:
            _, *details = item_block(out, replace(item, grant=None)).rstrip("\n").split("\n")
            self.add([out.text(f"? {item.summary}", "bold", "yellow"), *details], item.id)

    def plan(self, heading: str, text: str, item_id: str) -> None:
        self._last_block = ""
        self.add([out.text(f"? {heading}", "bold", "yellow"), "", *_rendered(text)], item_id)

    def answered(self, item: InboxItem, answer: Answer) -> None:
        if answer.replies:
            for question, reply in zip(item.questions, answer.replies, strict=True):
                self.add(wrapped(f"{question.text} → {reply or '(skipped)'}", mark="  "), item.id)
        elif answer.for_session:
            return  # The daemon's note names the rule.
        elif answer.allow:
            self.remark("Allowed.")
        else:
            self.remark(f"Denied: {answer.reason}" if answer.reason else "Denied.")

    def item(self, item: ShownMessage | ShownNote) -> None:
        if isinstance(item, ShownNote):
            self._shown.append(None)
            self._note(item)
            return
        self._shown.append((item.index, item.id))
        if item.role == "assistant":
            self._assistant(item)
        elif item.role == "user" and item.synthetic and (run := split_shell(item.text)):
            self.shell_command = ""
            self._ended.add(item.id)
            self.add(tool_calls.shell_run(run))
        elif item.role == "user" and item.synthetic:
            if gist := _gist(item.text):
                self.add([row((f"※ {gist}", "dim"))], "note")
        elif item.role == "user":
            self._prompt(item)
        for part in item.parts:
            if isinstance(part, ToolResult):
                self._result(part, list(item.result_summary))
        if place := self._versions.get(item.id):
            is_last = place.message == next(reversed(self._versions))
            keys = "Shift-← → steps" if is_last else "Esc Esc shows the others"
            self._rows.append(
                row(
                    (f"  {place.own + 1} of {len(place.versions)}", "magenta"),
                    (f" · {keys}", "dim"),
                )
            )

    def _prompt(self, message: ShownMessage) -> None:
        self._last_prompt = text_of(tuple(p for p in message.parts if not is_attached(p)))
        text = self._last_prompt.strip("\n")
        shown = "\n".join(text[:_PROMPT_CHARACTERS].split("\n")[:_PROMPT_LINES])
        rows = wrapped(shown, "bold", "cyan", mark="> ")
        if more := len(text) - len(shown):
            rows.append(row((f"  … {counted(more, 'more character')} (Ctrl-O)", "dim")))
        for part in message.parts:
            if isinstance(part, Attachment | Text) and is_attached(part):
                rows.append(row((f"  + {part.name or 'attachment'}", "dim")))
        self.add(rows)

    def _assistant(self, message: ShownMessage) -> None:
        shown = "".join(self._reply)
        thinking = "".join(part.text for part in message.parts if isinstance(part, Thinking))
        self.resume_reply(thinking, message.text)
        self.end_reply()
        if shown.strip() != message.text.strip() and shown.startswith(message.text):
            lost = counted(len(shown) - len(message.text), "character")
            self.remark(f"Not kept in the history: this reply's last {lost}.", "yellow")
        if message.text:
            self._last_block = ""
        for part in message.parts:
            if isinstance(part, ToolCall):
                summary = message.call_summaries.get(part.id, CallSummary())
                self._calls[part.id] = tool_calls.Call(part.id, part.name, summary)

    def _result(self, result: ToolResult, output: list[str]) -> None:
        unknown = tool_calls.Call(result.call_id, "(earlier call)", CallSummary())
        call = self._calls.pop(result.call_id, unknown)
        self._ended.add(call.id)
        if result.is_error:
            self.add(tool_calls.failed(call, output, self._cwd), "tool")
            return
        # A permission request has just shown the diff.
        was_asked = any(request.call == call.id for request in self._requests.values())
        self.add(tool_calls.finished(call, output, self._cwd, with_diff=not was_asked), "tool")

    def _note(self, note: ShownNote) -> None:
        if note.kind in ("interrupted", "error") and self._reply:
            self.end_reply()
            self.remark("This reply was not kept in the history.", "yellow")
        match note.kind:
            case "aside":
                question, answer = split_aside(note.text)
                rows = wrapped(question, "magenta", mark="┌ aside: ") + _rendered(answer)
                self.add([*rows, row(("└ not in the context", "magenta"))])
            case "command":
                typed, output = split_command(note.text)
                is_shown = typed.strip() == self._last_prompt.partition("\n")[0].strip()
                rows = [] if is_shown else wrapped(typed, "bold", "cyan", mark="> ")
                self.add(rows + (wrapped(output, mark="  ") if output else []))
                self._last_prompt = ""
            case "clear":
                self.remark(f"{note.text} /resume has the earlier conversation.", "yellow")
            case "spawned":
                self.remark(f"{note.text} (Ctrl-X P goes there)", "yellow")
            case _:
                self.remark(note.text, "red" if note.kind == "error" else "yellow")
