"""A request made fit to wait: checked, tied to what it means now, and put in words for a person."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.features.caller import Caller
from omni_daemon.features.rerun.race import check_race
from omni_daemon.features.rerun.rerun import check_rerun, plan_fork
from omni_daemon.features.send.send import recipient
from omni_daemon.features.send.submit import make_prompt
from omni_daemon.features.sessions.settings import Resolved, require_same, resolve_settings
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import queues, sessions, turns
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Message, Text, first_line
from omni_protocol.requests import Request
from omni_protocol.requests.ask import Ask
from omni_protocol.requests.race import Race
from omni_protocol.requests.rerun import CheckRerun, Rerun
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.send import Send
from omni_protocol.settings import Settings

# The fields that a proposal's words account for. Any other that is set is shown as it came.
_DESCRIBED = {"session", "message", "revision", "text", "attachments", "settings", "new"}
_DESCRIBED |= {"literal", "follow", "key", "share", "timeout"}


class Proposal(Struct, kw_only=True):
    request: Request[Any]
    """It means the same whoever makes it, and wherever."""
    session: str | None
    """The session that it reads or goes to."""
    attempts: list[Resolved]
    """The settings of each turn that it would start."""
    action: str
    facts: dict[str, str | None]
    prompts: list[Message]

    @property
    def task(self) -> Request[Any]:
        """The request, or what a race does several times."""
        request = self.request
        return (request.rerun or request.send or request) if isinstance(request, Race) else request

    @property
    def options(self) -> list[str]:
        return [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in msgspec.to_builtins(self.task).items()
            if name not in _DESCRIBED
        ]

    @property
    def summary(self) -> str:
        engines = ", ".join(resolved.session.engine for resolved in self.attempts)
        text = f": {first_line(self.prompts[0].own_text, 60)}" if self.prompts else ""
        return f"{self.action} on {engines}{text}"

    @property
    def detail(self) -> str:
        """Nothing that the asker wrote starts a line, so none of it can pass for omni's words."""
        lines = _listed(self.facts | {"options": " ".join(self.options)})
        for number, resolved in enumerate(self.attempts, 1):
            session = resolved.session
            settings = {
                "attempt": f"{number} of {len(self.attempts)}" if self.attempts[1:] else None,
                "engine": ":".join(filter(None, (session.engine, session.model))),
                "thinking": session.thinking,
                "permissions": session.permissions,
                "directory": session.cwd,
                "name": session.name,
            }
            lines += _listed(settings)
            lines += _quoted("system instructions", resolved.system) if resolved.system else ()
        for prompt in self.prompts:
            lines += _spelled_out(prompt)
        return "\n".join(lines)


def _listed(facts: dict[str, str | None]) -> list[str]:
    return [
        f"{name:<12}{value if value.isprintable() else repr(value)}"
        for name, value in facts.items()
        if value
    ]


def _quoted(title: str, text: str) -> Iterable[str]:
    return [title, *(f"  | {line}" for line in text.splitlines())]


def _spelled_out(prompt: Message) -> Iterator[str]:
    for part in prompt.parts:
        if isinstance(part, Attachment):
            yield f"attached    {part.name or ''!r} ({part.media_type!r})"
        elif isinstance(part, Text):
            yield from _quoted("text" if part.name is None else "attached text", part.text)


def _in_full(daemon: Daemon, resolved: Resolved) -> Settings:
    """Settings that inherit nothing. An empty model or system prompt stands for none."""
    session = resolved.session
    if session.name and sessions.by_id_or_name(daemon.database.reader, session.name):
        message = f"Another session is named {session.name}."
        raise OmniError("conflict", message, "Choose another name.")
    return Settings(
        engine=session.engine,
        model=session.model or "",
        thinking=session.thinking,
        permissions=session.permissions,
        cwd=session.cwd,
        name=session.name,
        system=resolved.system or "",
    )


def _as_it_is(daemon: Daemon, caller: Caller, record: StoredSession) -> Resolved:
    return resolve_settings(daemon, caller, Settings(cwd=record.session.cwd), record)


def _rerun(daemon: Daemon, caller: Caller, request: Rerun) -> Proposal:
    fork = plan_fork(daemon, caller, request)
    source, anchor = fork.source.session.id, fork.anchor
    pinned = replace(
        request,
        session=source,
        message=anchor.id,
        revision=fork.source.position if request.revision is None else request.revision,
        settings=_in_full(daemon, fork.resolved),
        literal=True,
        share=True,  # An agent's own session is always running when it asks.
    )
    place = "in place of" if anchor.role == "user" else "after"
    facts: dict[str, str | None] = {
        "source": f"{source}, as of revision {pinned.revision}",
        "anchor": f"{place} message {fork.index} [{anchor.role}] {first_line(anchor.text)}",
        "files": "yours are taken back to that message, in place" if request.files else None,
    }
    action, prompt = f"Rerun {source} at message {fork.index}", fork.prompt(request.text, True)
    return Proposal(
        request=pinned,
        session=source,
        attempts=[fork.resolved],
        action=action,
        facts=facts,
        prompts=[prompt],
    )


def _send(daemon: Daemon, caller: Caller, request: Send) -> Proposal:
    prompts = [make_prompt(request.text, request.attachments, literal=True)]
    record = recipient(daemon, caller, request)
    request = replace(request, newest=False, literal=True)
    if record is None:
        resolved = resolve_settings(daemon, caller, request.settings, None)
        pinned = replace(request, new=True, session=None, settings=_in_full(daemon, resolved))
        return Proposal(
            request=pinned,
            session=None,
            attempts=[resolved],
            action="Start a session",
            facts={},
            prompts=prompts,
        )
    require_same(record, request.settings, caller.cwd)
    target, resolved = record.session.id, _as_it_is(daemon, caller, record)
    pinned = replace(request, session=target, settings=Settings())
    return Proposal(
        request=pinned,
        session=target,
        attempts=[resolved],
        action=f"Send to {target}",
        facts={"session": target},
        prompts=prompts,
    )


def _retry(daemon: Daemon, caller: Caller, request: Retry) -> Proposal:
    record, db = caller.find(daemon, request.session), daemon.database.reader
    turns.require_more_to_do(Writer(db, record))
    target, resolved = record.session.id, resolve_settings(daemon, caller, request.settings, record)
    pinned = replace(request, session=target, settings=_in_full(daemon, resolved))
    facts: dict[str, str | None] = {
        "session": f"{target}, as of revision {record.latest}",
        "after": f"message {record.session.message_count - 1}: {record.session.last_line}",
    }
    released = [waiting.message for waiting in queues.of_session(db, target)]
    return Proposal(
        request=pinned,
        session=target,
        attempts=[resolved],
        action=f"Go on with {target}",
        facts=facts,
        prompts=released,
    )


def _ask(daemon: Daemon, caller: Caller, request: Ask) -> Proposal:
    record = caller.find(daemon, request.session)
    target, resolved = record.session.id, _as_it_is(daemon, caller, record)
    resolved.session.permissions = "read-only"
    pinned, prompts = replace(request, session=target), [make_prompt(request.text, (), True)]
    return Proposal(
        request=pinned,
        session=target,
        attempts=[resolved],
        action=f"Ask {target} an aside",
        facts={"session": target},
        prompts=prompts,
    )


def _race(daemon: Daemon, caller: Caller, request: Race) -> Proposal:
    task: Any = request.rerun or request.send
    each = [propose(daemon, caller, replace(task, settings=s)) for s in request.attempts]
    tasks: list[Any] = [proposal.request for proposal in each]
    pinned = Race(attempts=[t.settings for t in tasks], **{task.method: tasks[0]})
    facts = each[0].facts | {"files": "each attempt has a worktree, if this is a git repository"}
    return replace(each[0], request=pinned, attempts=[p.attempts[0] for p in each], facts=facts)


PROPOSERS: dict[type[Request[Any]], Callable[[Daemon, Caller, Any], Proposal]] = {
    Rerun: _rerun,
    Send: _send,
    Retry: _retry,
    Ask: _ask,
    Race: _race,
}


def propose(daemon: Daemon, caller: Caller, request: Request[Any]) -> Proposal:
    """Changes nothing. The second pass checks what the first inherited, such as the directory."""
    proposer = PROPOSERS[type(request)]
    return proposer(daemon, caller, proposer(daemon, caller, request).request)


async def check_files(daemon: Daemon, caller: Caller, request: Request[Any]) -> None:
    """Refuses now what would fail later for want of a repository or a snapshot."""
    if isinstance(request, Race):
        await check_race(daemon, caller, request)
    elif isinstance(request, Rerun):
        await check_rerun(daemon, caller, CheckRerun(rerun=request))
