"""What an editor sends, in version 1 of the Agent Client Protocol. Other fields are ignored."""

from typing import Annotated

from msgspec import Meta, Struct

from omni_protocol.framing import RequestId


class _Camel(Struct, rename="camel"):
    pass


class Initialize(_Camel):
    protocol_version: int


class _Variable(_Camel):
    name: str
    value: str


class Server(_Camel):
    name: str
    command: str | None = None
    """None for one that is reached over HTTP."""
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()


class NewSession(_Camel):
    cwd: str
    mcp_servers: tuple[Server, ...] = ()


class InSession(_Camel):
    session_id: str


class OpenSession(InSession):
    cwd: str
    mcp_servers: tuple[Server, ...] = ()


class ListSessions(_Camel):
    cwd: str | None = None
    cursor: Annotated[str, Meta(pattern=r"^[0-9]{1,9}$")] | None = None


class SetOption(InSession):
    config_id: str
    value: str


class SetMode(InSession):
    mode_id: str


class CancelRequest(_Camel):
    request_id: RequestId


class TextBlock(_Camel, tag="text"):
    text: str


class ImageBlock(_Camel, tag="image"):
    data: bytes


class LinkBlock(_Camel, tag="resource_link"):
    uri: str


class _Resource(_Camel):
    uri: str
    text: str | None = None
    blob: bytes = b""


class ResourceBlock(_Camel, tag="resource"):
    resource: _Resource


Block = TextBlock | ImageBlock | LinkBlock | ResourceBlock


class Prompt(InSession):
    prompt: list[Block]
