"""The configuration, the store and the engines, as they are. No model is prompted."""

import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar

import trio
from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.engines.base import Environment, Health
from omni_daemon.runtime.settings import resolve
from omni_daemon.runtime.spec import EngineSpec, spec_for
from omni_daemon.runtime.stand_ins import require_no_gain, settings_on
from omni_daemon.store import database
from omni_daemon.store.sessions import StoredSession
from omni_daemon.system.config import WAIT, Config, ConfigFile
from omni_daemon.system.errors import problem_of
from omni_protocol import paths
from omni_protocol.errors import OmniError
from omni_protocol.findings import Finding, Verdict
from omni_protocol.settings import Settings

T = TypeVar("T")

_TIMEOUT_SECONDS = 60
_LOGIN = {True: "logged in", False: "not logged in", None: "login unknown"}


async def check_all(file: ConfigFile, env: Environment, cwd: str) -> list[Finding]:
    config = file.last_good()
    engines = await for_each(registry.names(config), lambda name: _engine(config, name, env, cwd))
    findings = [_config(file), _store(paths.store_file())]
    for finding in _weighed(engines, config, env):
        findings.append(finding)
        if finding.path:
            findings += _refusals(_setup(config, finding.subject, env, cwd))
    return [*findings, *_refused_moves(config, env, cwd)]


async def for_each(names: Sequence[str], check: Callable[[str], Awaitable[T]]) -> list[T]:
    """Checks all the engines at once."""
    found = {}

    async def run(name: str) -> None:
        found[name] = await check(name)

    async with trio.open_nursery() as nursery:
        for name in names:
            nursery.start_soon(run, name)
    return [found[name] for name in names]


def _config(file: ConfigFile) -> Finding:
    try:
        config = file.get()
    except OmniError as error:
        return Finding.of("config", error.problem)
    if (default := config.default_engine) not in (None, "demo", *registry.names(config)):
        text = f"{file.path}: `default_engine` is {default}, and there is no such engine."
        return Finding(
            subject="config",
            status="failed",
            text=text,
            fix=f"Use {', '.join(registry.names(config))}.",
        )
    text = file.path if os.path.exists(file.path) else f"defaults (there is no {file.path})"
    return Finding(subject="config", status="ok", text=text, path=file.path)


def _store(path: str) -> Finding:
    if not os.path.exists(path):
        return Finding(subject="store", status="skipped", text=f"{path} does not exist yet.")
    try:
        database.verify(path)
    except OmniError as error:
        return Finding.of("store", error.problem)
    return Finding(
        subject="store",
        status="ok",
        text=f"{path}, {os.path.getsize(path) / 1e6:.1f} MB",
        path=path,
    )


def _setup(config: Config, name: str, env: Environment, cwd: str) -> EngineSpec:
    return spec_for(
        config, resolve(config, env, Settings(engine=name), None, cwd).session, None, env
    )


async def _engine(config: Config, name: str, env: Environment, cwd: str) -> Finding:
    """Fails only for a fault in the configuration, which matters whichever engine is used."""
    path = None
    try:
        spec = _setup(config, name, env, cwd)
    except OmniError as error:
        return Finding.of(name, error.problem)
    adapter, table = spec.adapter, spec.launch.config
    try:
        path = next(iter(adapter.command(table, env)), None)
        with trio.move_on_after(_TIMEOUT_SECONDS):
            return _healthy(spec, path, await spec.health())
        hint = "Run it by itself, to see what it waits for."
        raise OmniError("engine_died", f"It gave no answer in {_TIMEOUT_SECONDS} seconds.", hint)
    except Exception as error:
        problem = problem_of(error)
    if problem.kind == "not_installed":
        return Finding.of(name, problem, "skipped")
    if "omni doctor" in (problem.hint or ""):
        problem = replace(problem, hint=adapter.install_hint)
    text = f"{path}: {problem.message}" if path else problem.message
    status: Verdict = "failed" if problem.kind == "config" else "warning"
    return Finding(
        subject=name,
        status=status,
        text=text,
        fix=problem.hint,
        path=path,
        tested_version=adapter.tested_version,
    )


def _refusals(spec: EngineSpec) -> Iterator[Finding]:
    """Finds the reasons for which a send in this directory would be refused."""
    adapter, launch = spec.adapter, spec.launch
    if problem := spec.untrusted():
        fix = "If you trust it, run `omni` here and say so, or send with --trust."
        yield Finding(
            subject=f"{launch.name} trust", status="warning", text=problem.message, fix=fix
        )
    modes: dict[tuple[str, str | None], list[str]] = {}
    for mode in adapter.permission_modes:
        try:
            adapter.require_guards(replace(launch, permissions=mode))
        except OmniError as error:
            modes.setdefault((error.problem.message, error.problem.hint), []).append(mode)
    for (message, hint), refused in modes.items():
        where = (
            "every mode" if len(refused) == len(adapter.permission_modes) else ", ".join(refused)
        )
        also = ", and so is `omni ask`" if refused == ["read-only"] else ""
        text = f"It is refused in {where}{also}. {message}"
        yield Finding(subject=f"{launch.name} hooks", status="warning", text=text, fix=hint)


def _refused_moves(config: Config, env: Environment, cwd: str) -> Iterator[Finding]:
    """Finds what `on_limit` would pass over, for a new session here on the default engine."""
    default = registry.default_name(config, env)
    for name in (step for step in config.on_limit if step not in (WAIT, default)):
        try:
            origin = resolve(config, env, Settings(), None, cwd).session
            moved = settings_on(config, env, StoredSession(session=origin, family=0), name, origin)
            require_no_gain(config, env, replace(origin, id="SESSION"), moved.session)
            adapter, table = registry.lookup(config, name)
            adapter.command(table, env)
        except OmniError as error:
            text = f"A turn on {default} would not move to {name}. {error.problem.message}"
            yield Finding(subject="on_limit", status="warning", text=text, fix=error.problem.hint)


def _healthy(spec: EngineSpec, path: str | None, health: Health) -> Finding:
    tested, version = spec.adapter.tested_version, health.version
    if version and tested:
        version += " (as tested)" if version == tested else f" (tested with {tested})"
    account = None if health.logged_in is False else spec.adapter.account(spec.launch)
    facts = (path, version, _LOGIN[health.logged_in], account and f"uses {account}")
    finding = Finding(
        subject=spec.launch.name,
        status="ok",
        text=", ".join(filter(None, facts)),
        path=path,
        version=health.version,
        tested_version=tested,
        logged_in=health.logged_in,
        account=account,
    )
    if health.fix:
        return replace(finding, status="warning", fix=health.fix)
    if tested and health.version != tested:
        return replace(finding, fix="`omni doctor --deep` tries this version, and costs no tokens.")
    return finding


def _weighed(engines: list[Finding], config: Config, env: Environment) -> list[Finding]:
    """Counts a broken engine as a failure only if it is the default, or if no engine works."""
    working = [each.subject for each in engines if each.status == "ok"]
    default = registry.default_name(config, env)

    def weigh(finding: Finding) -> Finding:
        if finding.status == "ok" or (working and finding.subject != default):
            return finding
        if not working:
            return replace(finding, status="failed")
        fix = f'{finding.fix or ""} Or set default_engine = "{working[0]}" in config.toml.'
        is_merely_absent = finding.status == "skipped" and not config.default_engine
        return replace(
            finding, status="warning" if is_merely_absent else "failed", fix=fix.lstrip()
        )

    return list(map(weigh, engines))
