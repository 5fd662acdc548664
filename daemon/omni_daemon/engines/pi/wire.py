"""The forms of what pi prints in its RPC mode."""

from typing import Any

from omni_daemon.engines.pi.records import Camel


class Dialog(Camel):
    """What an extension shows or asks."""

    id: str
    method: str
    title: str = ""
    message: str = ""
    placeholder: str = ""
    prefill: str = ""
    options: tuple[str, ...] = ()
    notify_type: str = "info"
    status_key: str = ""


class Model(Camel):
    provider: str
    id: str
    name: str = ""
    context_window: int = 0
    input: tuple[str, ...] = ("text", "image")

    @property
    def full_name(self) -> str:
        return f"{self.provider}/{self.id}"


class State(Camel):
    model: Model | None = None
    session_file: str | None = None
    is_streaming: bool = False
    auto_compaction_enabled: bool = False


class Command(Camel):
    """A slash command: an extension's, a prompt template or a skill."""

    name: str
    source: str
    description: str | None = None
    source_info: dict[str, Any] = {}
