"""Proves on each installed engine that an edited history arrives intact.

The engine gets a new home, a dummy key and the scripted model. The requests are those that the
commands make, carried out by the daemon's own code on a store of its own.
"""

import json
import tempfile
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TypeVar

import trio

from omni_daemon.doctor.checks import for_each
from omni_daemon.engines import registry
from omni_daemon.engines.base import Adapter
from omni_daemon.features.caller import Caller
from omni_daemon.mock_model import Item, ModelServer, flatten, prepare_home, recounts
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.servers.dispatch import dispatch
from omni_daemon.store.database import Database
from omni_daemon.system.config import Config, ConfigFile
from omni_daemon.system.errors import problem_of
from omni_protocol.errors import OmniError
from omni_protocol.findings import Finding
from omni_protocol.messages import Attachment
from omni_protocol.requests import Request
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.send import Send
from omni_protocol.requests.show import Show
from omni_protocol.settings import Settings

T = TypeVar("T")

_TIMEOUT_SECONDS = 150
_PIXEL = Attachment(
    "image/png",
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC",
)
_CALLS = "THINK RUN echo left-$((1+1)) ;; RUN echo right-$((1+2))"
_REMOVED, _EDITED = "forget-me", "/edited, and no command"
_MUST_ARRIVE = (_PIXEL.data, "left-2", "right-3", _EDITED)


async def check_engines(config: Config, path: str) -> list[Finding]:
    """`path` is the user's PATH, the only part of their environment that an engine gets."""
    env = {"PATH": path}
    commands = {
        name: (adapter, adapter.command(table, env))
        for name in registry.names(config)
        if registry.is_installed(config, name, env)
        for adapter, table in [registry.lookup(config, name)]
    }
    programs = [name for name, (_, command) in commands.items() if command]
    return await for_each(programs, lambda name: _check(f"{name} deep", *commands[name], path))


async def _check(subject: str, adapter: Adapter, command: list[str], path: str) -> Finding:
    if not adapter.obeys_mock_model(command):
        text = "Not tried: omni cannot be sure that this command would use the scripted model."
        return Finding(subject=subject, status="skipped", text=text)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="omni-doctor-", ignore_cleanup_errors=True) as root,
            ModelServer() as model,
        ):
            await _run_scenario(Path(root).resolve(), model, adapter, command, path)
    except Exception as error:
        tested = adapter.tested_version
        fix = f"Do not rely on edits there. Install {tested or 'another version'}, or upgrade omni."
        return Finding(
            subject=subject,
            status="failed",
            text=problem_of(error).message,
            fix=fix,
            path=command[0],
        )
    form = "intact" if adapter.takes_history else "as a transcript"
    text = f"An edited history with tool calls and an image arrived {form}."
    return Finding(subject=subject, status="ok", text=text, path=command[0])


async def _run_scenario(
    root: Path, model: ModelServer, adapter: Adapter, command: list[str], path: str
) -> None:
    (root / "project").mkdir()
    (root / "config.toml").write_text(
        f"[files]\nsnapshots = false\n[engines.{adapter.kind}]\n"
        f"command = {json.dumps(command, ensure_ascii=False)}\n",
        "utf-8",
    )
    caller = Caller("doctor", str(root / "project"), prepare_home(root / "home", model.url, path))
    database = Database(str(root / "omni.db"))
    async with trio.open_nursery() as nursery:
        daemon = Daemon(nursery, ConfigFile(str(root / "config.toml")), database)
        with trio.move_on_after(_TIMEOUT_SECONDS) as waiting:
            context = await _Scenario(daemon, caller).edit_and_go_on(adapter.kind)
        nursery.cancel_scope.cancel()
    database.close()
    if waiting.cancelled_caught:
        raise OmniError("engine_died", f"It had not finished after {_TIMEOUT_SECONDS} seconds.")
    if not model.requests:
        raise OmniError("unsupported", "It never called the scripted model.")
    got, raw = model.last.items, model.last.raw.decode()
    if fault := _fault(got, raw, context, as_transcript=not adapter.takes_history):
        raise OmniError("unsupported", f"The edited history did not arrive intact: {fault}.")


class _Scenario:
    def __init__(self, daemon: Daemon, caller: Caller) -> None:
        self._daemon, self._caller = daemon, caller

    async def edit_and_go_on(self, engine: str) -> list[Item]:
        """Returns what `omni context` says that the last request held."""
        settings = Settings(engine=engine, permissions="all")
        session = await self._send(Send(text=_CALLS, attachments=(_PIXEL,), settings=settings))
        count = len((await self._call(Show(session=session, last=None))).messages)
        for text in (f"first {_REMOVED}", f"second {_REMOVED}"):
            await self._send(Send(text=text, session=session))
        # One exchange is dropped. The other is rewritten, and moves to the front.
        plan = f"edit {count}\nedit {count + 1}\npick 0-{count - 1}"
        await self._call(
            ApplyPlan(
                target=Target(session), plan=plan, texts={count: _EDITED, count + 1: "Noted."}
            )
        )
        await self._send(Send(text="Go on.", session=session))
        return flatten((await self._call(GetContext(session=session))).messages[:-1])

    async def _call(self, request: Request[T]) -> T:
        return await dispatch(self._daemon, self._caller, request)

    async def _send(self, request: Send) -> str:
        session = (await self._call(request)).session.id
        turn = self._daemon.turn_of(session)
        assert turn, "nothing else uses this store"
        if (outcome := await turn.wait()) and outcome.problem:
            raise OmniError.of(outcome.problem)
        return session


def _fault(
    got: Sequence[Item], raw: str, context: Sequence[Item], *, as_transcript: bool
) -> str | None:
    if _REMOVED in raw:
        return "the model still got words that were removed"
    if lost := [text for text in _MUST_ARRIVE if not any(text in item.content for item in got)]:
        return f"the model did not get {'the image' if lost[0] == _PIXEL.data else repr(lost[0])}"
    if as_transcript:
        return None if recounts(got, context) else "the transcript lacks messages, or their order"
    for sent, shown in zip_longest(got, context):
        if sent != shown:
            return f"the model got {_brief(sent)} where `omni context` shows {_brief(shown)}"
    return None


def _brief(item: Item | None) -> str:
    return f"the {item.role}'s {item.kind} {item.content[:60]!r}" if item else "nothing"
