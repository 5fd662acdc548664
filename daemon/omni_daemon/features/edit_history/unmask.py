"""Giving an agent back what a slim has masked. engines/common/unmask_server.py asks for it."""

from collections.abc import Iterator

import msgspec

from omni_daemon.features.caller import Caller
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import slims
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Message, ToolCall
from omni_protocol.requests.unmask import Original, Unmask

# Every engine passes on a tool's output of this size whole. Codex has the lowest limit.
_PAGE_BYTES = 8000


@operation
async def unmask(daemon: Daemon, caller: Caller, request: Unmask) -> Original:
    if (session_id := caller.own_session(daemon)) is None:
        raise OmniError("forbidden", "Only an agent can unmask.", "`omni show` has the originals.")
    head = daemon.record(session_id).head
    found = await daemon.database.read(lambda db: slims.originals(db, head, request.ref))
    if not found:
        raise OmniError("not_found", f"This conversation has nothing with the ref {request.ref}.")
    pages = _pages("\n\n".join(_texts(found)))
    if request.page > len(pages):
        raise OmniError("not_found", f"The last page of {request.ref} is {len(pages)}.")
    results = filter(None, (each.result for each in found if request.page == 1))
    files = [part for each in results for part in each.content if isinstance(part, Attachment)]
    return Original(text=pages[request.page - 1], pages=len(pages), attachments=files)


def _texts(messages: list[Message]) -> Iterator[str]:
    names: dict[str, str] = {}
    for message in messages:
        names.update((call.id, call.name) for call in message.calls)
        yield from map(_input, message.calls)
        if result := message.result:
            name = names.get(result.call_id)
            yield f"Output of {name}\n\n{message.text}" if name else message.text


def _input(call: ToolCall) -> str:
    """Texts are given as they were written, without JSON's escapes."""
    given = call.input if isinstance(call.input, dict) else {"input": call.input}
    arguments = (
        f"{name}:\n{value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
        for name, value in given.items()
    )
    return "\n\n".join([f"Call of {call.name}", *arguments])


def _pages(text: str) -> list[str]:
    """A page ends with a line where it can, and never inside a character."""
    data, start, pages = text.encode(), 0, []
    while len(data) - start > _PAGE_BYTES:
        limit = start + _PAGE_BYTES
        end = data.rfind(b"\n", start + _PAGE_BYTES // 2, limit) + 1 or limit
        pages.append(data[start:end].decode(errors="ignore"))
        start += len(pages[-1].encode())
    return [*pages, data[start:].decode()]
