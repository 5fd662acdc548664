"""The form in which opencode stores, exports and streams a conversation: messages with parts."""

from typing import Any

from msgspec import Struct, field

from omni_daemon.history.conversation import stable_id

KIND = "opencode"

Json = dict[str, Any]


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join("ID" if word == "id" else word.title() for word in rest)


class Shape(Struct, rename=_camel):
    """Names its fields as opencode does, such as `sessionID`."""


class _Time(Shape):
    created: float = 0
    completed: float | None = None


class _Cache(Shape):
    read: float = 0
    write: float = 0


class Tokens(Shape):
    input: float = 0
    output: float = 0
    reasoning: float = 0
    cache: _Cache = field(default_factory=_Cache)

    @property
    def of_request(self) -> int:
        return int(self.input + self.cache.read + self.cache.write)

    @property
    def of_reply(self) -> int:
        return int(self.output + self.reasoning)


class Fault(Shape):
    name: str
    data: Json = {}


class Info(Shape, kw_only=True):
    id: str
    role: str
    session_id: str = ""
    parent_id: str = ""
    """A reply names the last prompt that the model was given."""
    time: _Time = field(default_factory=_Time)
    provider_id: str = ""
    model_id: str = ""
    summary: Any = None
    finish: str | None = None
    error: Fault | None = None
    tokens: Tokens = field(default_factory=Tokens)

    @property
    def is_summary(self) -> bool:
        """A prompt has a field of this name too, which lists the files that its turn changed."""
        return self.summary is True


class File(Shape):
    url: str
    filename: str | None = None


class ToolState(Shape):
    status: str = "pending"
    input: Json = {}
    output: str = ""
    error: str = ""
    metadata: Json = {}
    attachments: list[File] = []

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "error")


class Part(Shape, kw_only=True):
    """One struct serves every type of part, so that a new type is no error."""

    id: str
    type: str
    message_id: str = ""
    text: str = ""
    synthetic: bool = False
    ignored: bool = False
    metadata: Json | None = None
    """What the provider needs back, such as a signature."""
    url: str = ""
    mime: str = ""
    filename: str | None = None
    tool: str = ""
    call_id: str = ""
    state: ToolState = field(default_factory=ToolState)
    tail_start_id: str | None = field(default=None, name="tail_start_id")
    """A compaction keeps the messages from this one on."""
    tokens: Tokens = field(default_factory=Tokens)
    cost: float = 0


class Record(Shape):
    """A prompt, or one reply together with the results of its calls."""

    info: Info
    parts: list[Part] = []


def own_id(record_id: str) -> str:
    """Returns omni's id for a message or part. An id that omni wrote ends with it."""
    _, _, written = record_id.partition("_")[2].partition("_")
    return written or stable_id(KIND, record_id)
