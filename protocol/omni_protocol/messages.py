"""What a conversation is made of. All of it is immutable."""

import os
import re
import time
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from omni_protocol.kinds import NoteKind

Role = Literal["user", "assistant", "tool"]


def new_message_id() -> str:
    # The letter keeps an id from ever reading as an index.
    return "m" + os.urandom(8).hex()


# These cannot form a cycle, and a collection that went through a long history would take long.
class _Tagged(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Expansion(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Marks a part that an engine added to a prompt, such as an `@file` or a skill's text."""

    engine: str
    """The kind of engine that added it. Any other gets the part as an ordinary attachment."""
    before: bool = False
    """The model gets it before the person's words, and not after them."""
    record: Any = None
    """The form in which that engine is given it again. Clients are not sent this."""


class Text(_Tagged, frozen=True, tag="text"):
    text: str
    name: str | None = None
    """This is set if the text is an attached file, or an expansion."""
    expansion: Expansion | None = None


class Thinking(_Tagged, frozen=True, tag="thinking"):
    """The model's reasoning. It is sent only to the engine that made it, and only while the history
    before it is unchanged.
    """

    text: str
    signature: str | None = None
    """The provider's signature or encrypted form."""


class Attachment(_Tagged, frozen=True, tag="attachment"):
    """An image or a PDF. An attached text file is a `Text` part."""

    media_type: str
    data: str
    """The file's bytes in base64."""
    name: str | None = None
    expansion: Expansion | None = None


class ToolCall(_Tagged, frozen=True, tag="tool_call"):
    id: str
    name: str
    input: dict[str, Any] | str
    """The arguments, or free text for a tool that takes none."""
    interrupted: bool = False
    """The file that it was imported from had no result for it."""


class ToolResult(_Tagged, frozen=True, tag="tool_result"):
    call_id: str
    content: tuple[Text | Attachment, ...]
    is_error: bool = False


class Opaque(_Tagged, frozen=True, tag="opaque"):
    """An item that only the message's own engine understands. It is sent under the same rule as
    `Thinking`.
    """

    data: Any
    about: str | None = None
    """If this is set, the item is sent for as long as the message with this id is in the context.
    """


Part = Text | Thinking | Attachment | ToolCall | ToolResult | Opaque


class Message(_Tagged, frozen=True, tag="message"):
    """One prompt, one model reply, or one tool result."""

    role: Role
    parts: tuple[Part, ...]
    id: str = field(default_factory=new_message_id)
    time: float = field(default_factory=time.time)
    engine: str | None = None
    """The kind of engine that made it."""
    model: str | None = None
    """The model that really answered."""
    synthetic: bool = False
    """An engine or omni wrote it in the user's or the model's name."""
    literal: bool = False
    """The text was piped or imported, so `/command` and `@file` in it are not acted on."""
    request_tokens: int | None = None
    """For a reply, the provider's count of the whole request that it answers, cached or not."""
    steer: bool = False
    """The user sent it during a turn, and the model got it between two steps of that turn."""
    original_tokens: int | None = None
    """If an edit changed or added it, the estimated size of what was in its place before."""

    @property
    def text(self) -> str:
        return text_of(self.parts)

    @property
    def own_text(self) -> str:
        """Returns the text without that of attached files, as an editor shows it."""
        return text_of(tuple(part for part in self.parts if not is_attached(part)))

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def result(self) -> ToolResult | None:
        """A `tool` message has exactly one result, and other messages have none."""
        for part in self.parts:
            if isinstance(part, ToolResult):
                return part
        return None


def is_attached(part: Part) -> bool:
    return isinstance(part, Attachment) or (isinstance(part, Text) and part.name is not None)


def expansion_of(part: Part) -> Expansion | None:
    # This is asked of every part of a history many times, and `isinstance` is slow on a struct.
    return getattr(part, "expansion", None)


def first_line(text: str, width: int = 100) -> str:
    """Returns the first line that is not blank, shortened to `width` characters."""
    line = text[: width * 20].lstrip().partition("\n")[0]
    line = " ".join(line.split())
    return line if len(line) <= width else line[: width - 1] + "…"


def describe_call(call: ToolCall) -> str:
    """Returns one line with the tool's name and its first textual argument."""
    arguments = [call.input] if isinstance(call.input, str) else call.input.values()
    subject = next((value for value in arguments if isinstance(value, str)), "")
    return first_line(f"{call.name} {first_line(subject)}")


def text_of(parts: tuple[Part, ...]) -> str:
    return "\n\n".join(
        [
            part.text if isinstance(part, Text) else text_of(part.content)
            for part in parts
            if isinstance(part, (Text, ToolResult))
        ]
    )


class Clear(_Tagged, frozen=True, tag="clear"):
    """The model's context starts afresh here."""


class Compaction(_Tagged, frozen=True, tag="compaction"):
    """An engine replaced its whole context so far with a summary."""

    replacement: tuple[Message, ...]
    """What the model sees instead: a synthetic summary, and kept messages under their own ids."""


class Cut(_Tagged, frozen=True, tag="cut"):
    """The context outgrew the model, which now gets only the recent part."""

    first: str
    """The id of the oldest message that is still sent."""
    window: int
    """The size of the model's window. A larger model ignores the cut."""
    trim_to: int | None = None
    """If even one turn was too large, each earlier tool output is trimmed to this many characters.
    """
    task: tuple[str, ...] = ()
    """The ids of the prompts that are sent although they come before `first`."""
    task_length: int | None = None
    """If those were too large, each is shortened to this many characters."""


class Repair(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A change to the context that follows a refusal. It holds for one engine and model."""

    engine: str
    """The engine's name in the configuration."""
    model: str | None = None
    remedy: str | None = None
    """The name of a way in which that engine's adapter can shape a history."""
    drops_reasoning: bool = False
    """All earlier reasoning is left out. This holds for every engine and model."""
    unattached: tuple[str, ...] = ()
    """The ids of the messages that are sent without their images and PDFs."""
    room: int | None = None
    """The estimated tokens of history and prompt that a request may have."""
    window: int | None = None
    """The window that the provider named, or else the size that requests are cut to."""
    stated_window: int | None = None
    """The window that config.toml or the server gave. If it changes, those two are ignored."""


class Slim(Struct, frozen=True, kw_only=True):
    """A change to the context that masks old tool calls, and leaves out all earlier reasoning."""

    masked: tuple[str, ...]
    """The ids of the messages whose tool outputs or long tool inputs are sent as masks."""
    edits: tuple[str, ...] = ()
    """The ids of the edits that succeeded and of their results, which keep little but the path."""
    folded: tuple[str, ...] = ()
    """The ids of the calls and results that are sent as lines of the result before them."""
    tokens: int
    """The estimated size of the context that is left."""
    is_edit: bool = False
    """The user asked for it. So, like any edit, it holds in a fork at an earlier message."""


class Note(_Tagged, frozen=True, tag="note"):
    """Something that people see and the model does not."""

    kind: NoteKind
    text: str
    repair: Repair | None = None
    slim: Slim | None = None
    paths: tuple[str, ...] = ()
    """The first thousand files that the turn changed, named from the session's directory."""


def aside_note(question: str, answer: str) -> Note:
    return Note("aside", f"{question}\n\n{answer}")


def split_aside(text: str) -> tuple[str, str]:
    """Returns the question and the answer. A question's later paragraphs go with the answer."""
    question, _, answer = text.partition("\n\n")
    return question, answer


def command_note(command: str, output: str) -> Note:
    return Note("command", f"{command}\n{output}".rstrip())


def split_command(text: str) -> tuple[str, str]:
    """Returns the command's first line and its output."""
    command, _, output = text.partition("\n")
    return command, output


class ShellRun(NamedTuple):
    command: str
    output: str
    """All that it printed, and then a line that says how it ended unless it succeeded."""


# Claude Code tells the model of a user's command in this form.
_SHELL_RUN = re.compile(r"<bash-input>(.*?)</bash-input>\n<bash-stdout>(.*)</bash-stdout>", re.S)


def shell_message(run: ShellRun, message_id: str) -> Message:
    text = f"<bash-input>{run.command}</bash-input>\n<bash-stdout>{run.output}</bash-stdout>"
    return Message("user", (Text(text),), id=message_id, synthetic=True, literal=True)


def split_shell(text: str) -> ShellRun | None:
    """Returns the command and its output, if this is the text of a `shell_message`."""
    found = _SHELL_RUN.fullmatch(text)
    return ShellRun(*found.groups()) if found else None


Entry = Message | Clear | Compaction | Cut | Note
