"""Proves on each installed engine that an edited history arrives intact, and tries its controls.

The engine gets a new home, a dummy key and the scripted model. The requests are carried out by
the daemon's own code, on a store of its own.
"""

import json
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from omni_daemon.doctor import live_controls
from omni_daemon.doctor.checks import for_each
from omni_daemon.doctor.conversation import REMOVED, Conversation
from omni_daemon.engines import registry
from omni_daemon.engines.base import Adapter
from omni_daemon.features.caller import Caller
from omni_daemon.mock_model import ModelServer, prepare_home
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store.database import Database
from omni_daemon.system.config import Config, ConfigFile
from omni_daemon.system.errors import problem_of
from omni_daemon.system.manifests import manifests
from omni_protocol.errors import OmniError
from omni_protocol.findings import Finding
from omni_protocol.messages import Attachment

_TIMEOUT_SECONDS = 150
_PIXEL = Attachment(
    "image/png",
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC",
)
_CALLS = "THINK RUN echo left-$((1+1)) ;; RUN echo right-$((1+2))"
_EDITED = "/edited, and no command"
_MUST_ARRIVE = (_PIXEL.data, "left-2", "right-3", _EDITED)


async def check_engines(config: Config, path: str) -> list[Finding]:
    """`path` is the user's PATH, the only part of their environment that an engine gets."""
    env = {"PATH": path}
    installed = (
        name for name in registry.names(config) if registry.is_installed(config, name, env)
    )
    checks = {name: _EngineCheck(config, name, path) for name in installed}
    programs = [name for name, check in checks.items() if check.command]
    found = await for_each(programs, lambda name: checks[name].run())
    return [finding for findings in found for finding in findings]


class _EngineCheck:
    def __init__(self, config: Config, name: str, path: str) -> None:
        self._name, self._path = name, path
        self._adapter, self._table = registry.lookup(config, name)
        self.command = self._adapter.command(self._table, {"PATH": path})

    async def run(self) -> list[Finding]:
        adapter, subject = self._adapter, f"{self._name} deep"
        if not adapter.obeys_mock_model(self.command):
            text = "Not tried: omni cannot be sure that this command would use the scripted model."
            return [Finding(subject=subject, status="skipped", text=text)]
        program = self.command[0]
        try:
            async with _rehearsal(adapter, self.command, self._path) as talk:
                await _check_history(talk, adapter)
                controls = (
                    [await self._try_controls(talk)] if adapter.kind in registry.VENDORS else []
                )
        except Exception as error:
            tested, text = adapter.tested_version or "another version", problem_of(error).message
            fix = f"Do not rely on edits there. Install {tested}, or upgrade omni."
            return [Finding(subject=subject, status="failed", text=text, fix=fix, path=program)]
        form = "intact" if adapter.takes_history else "as a transcript"
        text = f"An edited history with tool calls and an image arrived {form}."
        return [Finding(subject=subject, status="ok", text=text, path=program), *controls]

    async def _try_controls(self, talk: Conversation) -> Finding:
        subject = f"{self._name} controls"
        if not self._table.live_controls:
            text = "Not tried: config.toml has `live_controls = false`."
            return Finding(subject=subject, status="skipped", text=text)
        try:
            async with _time_limit():
                works = await live_controls.try_all(talk, manifests()[self._adapter.kind].has_jobs)
        except Exception as error:
            text = problem_of(error).message
            fix = f"Put `live_controls = false` under [engines.{self._name}] in config.toml."
            return Finding(subject=subject, status="failed", text=text, fix=fix)
        working = ", ".join(name for name in works if works[name]) or "none"
        if not (missing := ", ".join(name for name in works if not works[name])):
            return Finding(subject=subject, status="ok", text=f"Working: {working}.")
        return Finding(
            subject=subject,
            status="warning",
            text=f"Working: {working}. Missing: {missing}.",
            fix="Where a control is missing omni replaces the engine, which is slower and may end "
            f"a job. Install {self._adapter.tested_version}, or upgrade omni.",
        )


@asynccontextmanager
async def _time_limit() -> AsyncIterator[None]:
    with trio.move_on_after(_TIMEOUT_SECONDS) as waiting:
        yield
    if waiting.cancelled_caught:
        raise OmniError("engine_died", f"It had not finished after {_TIMEOUT_SECONDS} seconds.")


@asynccontextmanager
async def _rehearsal(
    adapter: Adapter, command: list[str], path: str
) -> AsyncIterator[Conversation]:
    with (
        tempfile.TemporaryDirectory(prefix="omni-doctor-", ignore_cleanup_errors=True) as folder,
        ModelServer() as model,
    ):
        root = Path(folder).resolve()
        # With no root of its own, it would get the settings of any project around the folder.
        (root / "project/.git").mkdir(parents=True)
        (root / "config.toml").write_text(
            f"start_ahead = false\n[files]\nsnapshots = false\n[engines.{adapter.kind}]\n"
            f"command = {json.dumps(command, ensure_ascii=False)}\n",
            "utf-8",
        )
        kind = adapter.kind if adapter.kind in registry.VENDORS else None
        env = prepare_home(root / "home", model.url, path, kind)
        database = Database(str(root / "omni.db"))
        async with trio.open_nursery() as nursery:
            daemon = Daemon(nursery, ConfigFile(str(root / "config.toml")), database)
            yield Conversation(daemon, Caller("doctor", str(root / "project"), env), model)
            nursery.cancel_scope.cancel()
        database.close()


async def _check_history(talk: Conversation, adapter: Adapter) -> None:
    async with _time_limit():
        await talk.start(adapter.kind, _CALLS, _PIXEL)
        count = await talk.length()
        for text in (f"first {REMOVED}", f"second {REMOVED}"):
            await talk.say(text)
        # A new engine gets the edit, since that is the way which must always work.
        await talk.live.engine.release()
        # One exchange is dropped. The other is rewritten, and moves to the front.
        plan = f"edit {count}\nedit {count + 1}\npick 0-{count - 1}"
        await talk.edit(plan, {count: _EDITED, count + 1: "Noted."})
        await talk.say("Go on.")
    if not talk.model.requests:
        raise OmniError("unsupported", "It never called the scripted model.")
    if fault := _loss(talk) or await talk.fault(as_transcript=not adapter.takes_history):
        raise OmniError("unsupported", f"The edited history did not arrive intact: {fault}.")


def _loss(talk: Conversation) -> str | None:
    got = talk.model.last.items
    if lost := [text for text in _MUST_ARRIVE if not any(text in item.content for item in got)]:
        return f"the model did not get {'the image' if lost[0] == _PIXEL.data else repr(lost[0])}"
    return None
