"""A request made fit to wait: checked, tied to what it means now, and put in words for a person."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.operations.caller import Caller
from omni_daemon.operations.prompts import make_prompt
from omni_daemon.operations.rerun import plan_fork
from omni_daemon.operations.sessions import shape_for
from omni_daemon.operations.turns import recipient
from omni_daemon.running.service import Service
from omni_daemon.running.settling import Shape, require_same
from omni_daemon.store import records, turns, unsent
from omni_daemon.store.records import Record
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Message, Text, first_line
from omni_protocol.requests import Request
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.turns import Ask, Retry, Send
from omni_protocol.settings import Settings

# The fields that a proposal's words account for. Any other that is set is shown as it came.
_DESCRIBED = {"session", "message", "revision", "text", "attachments", "settings", "new"}
_DESCRIBED |= {"literal", "follow", "key", "share"}


class Proposal(Struct):
    request: Request[Any]
    """It means the same whoever makes it, and wherever."""
    session: str | None
    """The session that it reads or goes to."""
    shape: Shape
    """The settings that its turn would have."""
    action: str
    facts: dict[str, str]
    prompts: list[Message]

    @property
    def options(self) -> dict[str, Any]:
        fields = msgspec.to_builtins(self.request)
        return {name: value for name, value in fields.items() if name not in _DESCRIBED}

    @property
    def summary(self) -> str:
        text = f": {first_line(self.prompts[0].own_text, 60)}" if self.prompts else ""
        return f"{self.action} on {self.shape.session.engine}{text}"

    @property
    def detail(self) -> str:
        """Nothing that the asker wrote starts a line, so none of it can pass for omni's words."""
        session = self.shape.session
        facts = self.facts | {
            "engine": ":".join(filter(None, (session.engine, session.model))),
            "thinking": session.thinking,
            "permissions": session.permissions,
            "directory": session.cwd,
            "name": session.name,
            "options": self.options and msgspec.json.encode(self.options).decode(),
        }
        lines = [
            f"{name:<12}{value if value.isprintable() else repr(value)}"
            for name, value in facts.items()
            if value
        ]
        if self.shape.system:
            lines += _quoted("system instructions", self.shape.system)
        for prompt in self.prompts:
            lines += _spelled_out(prompt)
        return "\n".join(lines)


def _quoted(title: str, text: str) -> Iterable[str]:
    return [title, *(f"  | {line}" for line in text.splitlines())]


def _spelled_out(prompt: Message) -> Iterator[str]:
    for part in prompt.parts:
        if isinstance(part, Attachment):
            yield f"attached    {part.name or ''!r} ({part.media_type!r})"
        elif isinstance(part, Text):
            yield from _quoted("text" if part.name is None else "attached text", part.text)


def _in_full(service: Service, shape: Shape) -> Settings:
    """Settings that inherit nothing. An empty model or system prompt stands for none."""
    session = shape.session
    if session.name and records.exactly(service.database.glance, session.name):
        message = f"Another session is named {session.name}."
        raise OmniError("conflict", message, "Choose another name.")
    return Settings(
        *(session.engine, session.model or "", session.thinking, session.permissions),
        *(session.cwd, session.name, shape.system or ""),
    )


def _as_it_is(service: Service, caller: Caller, record: Record) -> Shape:
    return shape_for(service, caller, Settings(cwd=record.session.cwd), record)


def _rerun(service: Service, caller: Caller, request: Rerun) -> Proposal:
    fork = plan_fork(service, caller, request)
    source, anchor = fork.source.session.id, fork.anchor
    pinned = replace(
        request,
        session=source,
        message=anchor.id,
        revision=fork.source.position if request.revision is None else request.revision,
        settings=_in_full(service, fork.shape),
        literal=True,
        share=True,  # An agent's own session is always running when it asks.
    )
    place = "in place of" if anchor.role == "user" else "after"
    facts = {
        "source": f"{source}, as of revision {pinned.revision}",
        "anchor": f"{place} message {fork.index} [{anchor.role}] {first_line(anchor.text)}",
    }
    action, prompt = f"Rerun {source} at message {fork.index}", fork.prompt(request.text, True)
    return Proposal(pinned, source, fork.shape, action, facts, [prompt])


def _send(service: Service, caller: Caller, request: Send) -> Proposal:
    prompts = [make_prompt(request.text, request.attachments, literal=True)]
    record = recipient(service, caller, request)
    request = replace(request, newest=False, literal=True)
    if record is None:
        shape = shape_for(service, caller, request.settings, None)
        pinned = replace(request, new=True, session=None, settings=_in_full(service, shape))
        return Proposal(pinned, None, shape, "Start a session", {}, prompts)
    require_same(record, request.settings, caller.cwd)
    target, shape = record.session.id, _as_it_is(service, caller, record)
    pinned = replace(request, session=target, settings=Settings())
    return Proposal(pinned, target, shape, f"Send to {target}", {"session": target}, prompts)


def _retry(service: Service, caller: Caller, request: Retry) -> Proposal:
    record, db = caller.find(service, request.session), service.database.glance
    turns.require_more_to_do(Writer(db, record))
    target, shape = record.session.id, shape_for(service, caller, request.settings, record)
    pinned = replace(request, session=target, settings=_in_full(service, shape))
    facts = {
        "session": f"{target}, as of revision {record.latest}",
        "after": f"message {record.session.message_count - 1}: {record.session.last_line}",
    }
    released = [waiting.message for waiting in unsent.queue(db, target)]
    return Proposal(pinned, target, shape, f"Go on with {target}", facts, released)


def _ask(service: Service, caller: Caller, request: Ask) -> Proposal:
    record = caller.find(service, request.session)
    target, shape = record.session.id, _as_it_is(service, caller, record)
    shape.session.permissions = "read-only"
    pinned, prompts = replace(request, session=target), [make_prompt(request.text, (), True)]
    return Proposal(pinned, target, shape, f"Ask {target} an aside", {"session": target}, prompts)


PROPOSERS: dict[type[Request[Any]], Callable[[Service, Caller, Any], Proposal]] = {
    Rerun: _rerun,
    Send: _send,
    Retry: _retry,
    Ask: _ask,
}


def propose(service: Service, caller: Caller, request: Request[Any]) -> Proposal:
    """Changes nothing. The second pass checks what the first inherited, such as the directory."""
    proposer = PROPOSERS[type(request)]
    return proposer(service, caller, proposer(service, caller, request).request)
