"""Proposals: requests that are checked, frozen and described so that a person can approve them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session
from omni_daemon.features.rerun.attempts import Attempts
from omni_daemon.features.rerun.race import plan_race
from omni_daemon.features.rerun.rerun import plan_rerun
from omni_daemon.features.send.submit import make_prompt
from omni_daemon.features.sessions.recipient import recipient
from omni_daemon.features.sessions.settings import require_same, resolve_settings
from omni_daemon.history.replay import prompts_in
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.settings import Resolved
from omni_daemon.store import queues, sessions, turns
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Message, Text, first_line
from omni_protocol.requests import Request
from omni_protocol.requests.ask import Ask
from omni_protocol.requests.race import Race
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.send import Send
from omni_protocol.settings import Settings

# A proposal's description covers these fields. Any other that is set is shown as an option.
_DESCRIBED = {"session", "message", "revision", "text", "attachments", "settings", "new"}
_DESCRIBED |= {"literal", "follow", "key", "share", "timeout"}


class Proposal(Struct, kw_only=True):
    request: Request[Any]
    """The request with every default filled in, so that it means the same whoever runs it."""
    session: str | None
    """The session that the request reads or sends to."""
    settings: list[Resolved]
    """The settings of each turn that it would start."""
    action: str
    facts: dict[str, str | None]
    prompts: list[Message]
    check: str | None = None
    attempts: Attempts | None = None
    """A rerun or a race keeps its plan here, so that its files can be checked."""

    @property
    def task(self) -> Request[Any]:
        """The request itself or, for a race, the rerun or send that it repeats."""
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
        engines = ", ".join(resolved.session.engine for resolved in self.settings)
        text = f": {first_line(self.prompts[0].own_text, 60)}" if self.prompts else ""
        check = "" if self.check is None else ", with a shell command as its check"
        return f"{self.action} on {engines}{check}{text}"

    @property
    def detail(self) -> str:
        """The full description. No line starts with the asker's text, so none can forge a field."""
        lines = _listed(self.facts | {"options": " ".join(self.options)})
        for number, resolved in enumerate(self.settings, 1):
            session = resolved.session
            settings = {
                "attempt": f"{number} of {len(self.settings)}" if len(self.settings) > 1 else None,
                "engine": ":".join(filter(None, (session.engine, session.model))),
                "thinking": session.thinking,
                "permissions": session.permissions,
                "after plan": session.after_plan,
                "directory": session.cwd,
                "name": session.name,
            }
            lines += _listed(settings)
            lines += _quoted("system instructions", resolved.system) if resolved.system else ()
        if self.check is not None:
            lines += _quoted("check, a shell command that runs with your rights", self.check)
        for number, prompt in enumerate(self.prompts, 1):
            if len(self.prompts) > 1:
                lines += _listed({"prompt": f"{number} of {len(self.prompts)}"})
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


def _pinned_settings(
    daemon: Daemon, caller: Caller, resolved: Resolved, base: StoredSession | None
) -> Resolved:
    """Resolves the settings again as if each had been asked for, which approval will also do.

    That checks what was merely inherited, such as a directory that no longer exists.
    """
    name = resolved.session.name
    if name and sessions.by_id_or_name(daemon.database.reader, name):
        raise OmniError("conflict", f"Another session is named {name}.", "Choose another name.")
    return resolve_settings(daemon, caller, _explicit(resolved), base)


def _explicit(resolved: Resolved) -> Settings:
    """Returns settings that inherit nothing. An empty model or system prompt stands for none."""
    session = resolved.session
    return Settings(
        engine=session.engine,
        model=session.model or "",
        thinking=session.thinking,
        permissions=session.permissions,
        cwd=session.cwd,
        name=session.name,
        system=resolved.system or "",
    )


def _present_settings(daemon: Daemon, caller: Caller, record: StoredSession) -> Resolved:
    return resolve_settings(daemon, caller, Settings(cwd=record.session.cwd), record)


def _rerun(daemon: Daemon, caller: Caller, request: Rerun) -> Proposal:
    anchor, attempts = plan_rerun(daemon, caller, request)
    resolved = _pinned_settings(daemon, caller, attempts.settings[0], anchor.source)
    return _fork_proposal(request, attempts, resolved)


def _fork_proposal(request: Rerun, attempts: Attempts, resolved: Resolved) -> Proposal:
    anchor = attempts.anchor
    assert anchor, "a rerun has an anchor"
    source, message = anchor.source.session.id, anchor.message
    pinned = replace(
        request,
        session=source,
        message=message.id,
        revision=anchor.source.position if request.revision is None else request.revision,
        settings=_explicit(resolved),
        literal=True,
        share=True,  # An agent's own session is always running when it asks.
    )
    where = "in place of" if message.role == "user" else "after"
    prompts = prompts_in(replace(attempts, task=pinned).new_steps())
    replay = f" and replay {len(prompts)} prompts" if prompts[1:] else ""
    return Proposal(
        request=pinned,
        session=source,
        settings=[resolved],
        action=f"Rerun {source} at message {anchor.index}{replay}",
        facts={
            "source": f"{source}, as of revision {pinned.revision}",
            "anchor": f"{where} message {anchor.index} [{message.role}] {first_line(message.text)}",
            "files": "yours are taken back to that message, in place" if request.files else None,
        },
        prompts=prompts,
        attempts=attempts,
    )


def _new_session_proposal(request: Send, resolved: Resolved) -> Proposal:
    settings = _explicit(resolved)
    return Proposal(
        request=replace(
            request, new=True, newest=False, session=None, literal=True, settings=settings
        ),
        session=None,
        settings=[resolved],
        action="Start a session",
        facts={},
        prompts=[make_prompt(request.text, request.attachments, literal=True)],
    )


def _send(daemon: Daemon, caller: Caller, request: Send) -> Proposal:
    if (record := recipient(daemon, caller, request)) is None:
        resolved = resolve_settings(daemon, caller, request.settings, None)
        return _new_session_proposal(request, _pinned_settings(daemon, caller, resolved, None))
    require_same(record, request.settings, caller.cwd)
    target = record.session.id
    return Proposal(
        request=replace(request, session=target, newest=False, literal=True, settings=Settings()),
        session=target,
        settings=[_present_settings(daemon, caller, record)],
        action=f"Send to {target}",
        facts={"session": target},
        prompts=[make_prompt(request.text, request.attachments, literal=True)],
    )


def _retry(daemon: Daemon, caller: Caller, request: Retry) -> Proposal:
    record, db = find_session(daemon, caller, request.session), daemon.database.reader
    turns.require_more_to_do(Writer(db, record))
    target, resolved = record.session.id, resolve_settings(daemon, caller, request.settings, record)
    resolved = _pinned_settings(daemon, caller, resolved, record)
    pinned = replace(request, session=target, settings=_explicit(resolved))
    facts: dict[str, str | None] = {
        "session": f"{target}, as of revision {record.latest}",
        "after": f"message {record.session.message_count - 1}: {record.session.last_line}",
    }
    released = [waiting.message for waiting in queues.of_session(db, target)]
    return Proposal(
        request=pinned,
        session=target,
        settings=[resolved],
        action=f"Go on with {target}",
        facts=facts,
        prompts=released,
    )


def _ask(daemon: Daemon, caller: Caller, request: Ask) -> Proposal:
    record = find_session(daemon, caller, request.session)
    target, resolved = record.session.id, _present_settings(daemon, caller, record)
    resolved.session.permissions = "read-only"
    pinned, prompts = replace(request, session=target), [make_prompt(request.text, literal=True)]
    return Proposal(
        request=pinned,
        session=target,
        settings=[resolved],
        action=f"Ask {target} an aside",
        facts={"session": target},
        prompts=prompts,
    )


def _race(daemon: Daemon, caller: Caller, request: Race) -> Proposal:
    """Describes the first attempt, and adds the settings of the others."""
    attempts = plan_race(daemon, caller, request)
    task, anchor = attempts.task, attempts.anchor
    source = anchor.source if anchor else None
    settings = [_pinned_settings(daemon, caller, each, source) for each in attempts.settings]
    if isinstance(task, Send):
        first = _new_session_proposal(task, settings[0])
    else:
        first = _fork_proposal(task, attempts, settings[0])
    pinned = Race(
        attempts=[_explicit(resolved) for resolved in settings],
        rerun=first.request if isinstance(first.request, Rerun) else None,
        send=first.request if isinstance(first.request, Send) else None,
        check=request.check,
    )
    facts = first.facts | {"files": "each attempt has a worktree, if this is a git repository"}
    return replace(
        first,
        request=pinned,
        settings=settings,
        facts=facts,
        check=request.check,
        attempts=attempts,
    )


PROPOSERS: dict[type[Request[Any]], Callable[[Daemon, Caller, Any], Proposal]] = {
    Rerun: _rerun,
    Send: _send,
    Retry: _retry,
    Ask: _ask,
    Race: _race,
}


def propose(daemon: Daemon, caller: Caller, request: Request[Any]) -> Proposal:
    """Checks and describes a request, and changes nothing. Its type must be in `PROPOSERS`."""
    return PROPOSERS[type(request)](daemon, caller, request)
