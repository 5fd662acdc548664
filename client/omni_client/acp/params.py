"""What an editor sends, in version 1 of the Agent Client Protocol. Other fields are ignored."""

from typing import Annotated

from msgspec import Meta

from omni_protocol.acp import Camel, Json
from omni_protocol.framing import RequestId


class Initialize(Camel):
    protocol_version: int
    client_capabilities: Json = {}


class _Variable(Camel):
    name: str
    value: str


class Server(Camel):
    name: str
    command: str | None = None
    """This is None for a server that is reached over HTTP."""
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()


class NewSession(Camel):
    cwd: str
    mcp_servers: tuple[Server, ...] = ()


class InSession(Camel):
    session_id: str


class OpenSession(InSession):
    cwd: str
    mcp_servers: tuple[Server, ...] = ()


class ListSessions(Camel):
    cwd: str | None = None
    cursor: Annotated[str, Meta(pattern=r"^[0-9]{1,9}$")] | None = None


class SetOption(InSession):
    config_id: str
    value: str


class SetMode(InSession):
    mode_id: str


class CancelRequest(Camel):
    request_id: RequestId


class TextBlock(Camel, tag="text"):
    text: str


class ImageBlock(Camel, tag="image"):
    data: bytes


class LinkBlock(Camel, tag="resource_link"):
    uri: str


class _Resource(Camel):
    uri: str
    text: str | None = None
    blob: bytes = b""


class ResourceBlock(Camel, tag="resource"):
    resource: _Resource


Block = TextBlock | ImageBlock | LinkBlock | ResourceBlock


class Prompt(InSession):
    prompt: list[Block]
