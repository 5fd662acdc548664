"""config.toml. Only the user's own file is read, never one in a repository."""

import os
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from omni_daemon.system.manifests import manifests
from omni_protocol.decoding import decode_text
from omni_protocol.errors import OmniError
from omni_protocol.settings import Permissions, ThinkingLevel

Command = Annotated[tuple[str, ...], Meta(min_length=1)]
Positive = Annotated[int, Meta(gt=0)]

WAIT = "wait"

_SAMPLING = ("temperature", "top_p", "max_tokens", "seed")
# These would make a request differ from what `omni context` shows, or its reply unreadable.
_OWN_FIELDS = ("model", "messages", "stream", "tools", "n")


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class EngineConfig(_Table, frozen=True, kw_only=True):
    kind: str = ""
    """This defaults to the table's name."""
    command: Command | None = None
    model: str | None = None
    thinking: ThinkingLevel | None = None
    context_tokens: Positive | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    skip_tool_hooks: bool = False
    live_controls: bool = True
    temperature: Annotated[float, Meta(ge=0, le=100)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    max_tokens: Positive | None = None
    seed: int | None = None
    extra_body: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        for name in _OWN_FIELDS:
            if name in (self.extra_body or ()):
                raise ValueError(f"`extra_body` may not set `{name}`, which omni decides")

    def request_fields(self) -> dict[str, Any]:
        """Returns what the table adds to each request to a chat server."""
        given = {name: value for name in _SAMPLING if (value := getattr(self, name)) is not None}
        return given | (self.extra_body or {})


class ControlConfig(_Table, frozen=True):
    http_port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    require_approval_for_rerun: bool = True


class FilesConfig(_Table, frozen=True):
    snapshots: bool = True
    prepare_worktree: Command | None = None


class Config(_Table, frozen=True, kw_only=True):
    default_engine: str | None = None
    default_permissions: Permissions = "ask"
    notify: Command | None = None
    on_limit: tuple[str, ...] = ()
    """What a turn tries at a usage limit, in order: the names of engines, and `WAIT`."""
    idle_seconds: Annotated[float, Meta(gt=0)] = 600
    max_engines: Positive = 16
    start_ahead: bool = True
    auto_import: bool = False
    slim: Literal["auto"] | None = None
    engines: dict[str, Any] = {}
    """The values are `EngineConfig`s. Each is converted alone, so that an error can name its table.
    """
    control: ControlConfig = ControlConfig()
    files: FilesConfig = FilesConfig()


def parse(text: str) -> Config:
    config = msgspec.toml.decode(text, type=Config)
    engines = {}
    for name, table in config.engines.items():
        try:
            engine = msgspec.convert(table, EngineConfig)
        except msgspec.ValidationError as error:
            raise ValueError(f"[engines.{name}]: {error}") from None
        engines[name] = msgspec.structs.replace(engine, kind=engine.kind or name)
        if engines[name].kind != "chat" and (fields := engine.request_fields()):
            raise ValueError(f'[engines.{name}]: only kind = "chat" takes `{next(iter(fields))}`')
    for step in config.on_limit:
        if step not in (known := dict.fromkeys([*manifests(), *engines, WAIT])):
            raise ValueError(f"`on_limit` has {step!r}, which is none of {', '.join(known)}")
    return msgspec.structs.replace(config, engines=engines)


class ConfigFile:
    """Reads the file again whenever it changes, so that an edit needs no restart."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._stamp: tuple[int, int] | None = None
        self._config = Config()

    def get(self) -> Config:
        try:
            status = os.stat(self.path)
            if (stamp := (status.st_mtime_ns, status.st_size)) != self._stamp:
                with open(self.path, "rb") as file:
                    self._config, self._stamp = parse(decode_text(file.read(), self.path)), stamp
        except FileNotFoundError:
            self._config, self._stamp = Config(), None
        except OmniError as error:
            raise OmniError("config", error.problem.message, error.problem.hint) from None
        except (OSError, ValueError) as error:
            raise OmniError(
                "config", f"{self.path}: {error}", "Correct the file. It is TOML, in UTF-8."
            ) from None
        return self._config

    def last_good(self) -> Config:
        """Falls back to the last valid settings, so that a half-typed file stops no background
        work.
        """
        try:
            return self.get()
        except OmniError:
            return self._config
