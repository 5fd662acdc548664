"""The slash commands of Codex's interface. Its server knows none of them, and lists none."""

import re
import time
from collections.abc import Iterator

from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex.client import Server
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.codex.thread import Thread
from omni_daemon.engines.common.permissions import one_line
from omni_daemon.engines.events import CommandRan, Ended, Event
from omni_protocol.errors import Problem
from omni_protocol.messages import Message, Text
from omni_protocol.views import EngineCommand, Menu, Model, UsageLimit

_TYPED = re.compile(r"/([a-z-]+)(?:\s+(.*))?", re.DOTALL)
_RUN = {
    "compact": ("Summarize the conversation to free the context", ""),
    "init": ("Write an AGENTS.md with instructions for Codex", "[instructions]"),
    "mcp": ("List the MCP servers and their tools", ""),
    "review": ("Review the uncommitted changes, or what you name", "[instructions]"),
    "skills": ("List the skills", ""),
    "status": ("Show the model, the mode and the usage limits", ""),
    "usage": ("Show the usage limits", ""),
}
"""Each one's description, and the hint for its argument."""
_IN_CODEX = (
    "app approve apps daemon daybreak debug-config dot experimental fast feedback goal hooks ide"
    " keymap logout memories personality pets plugins raw remote-control rollout settings"
    " setup-default-sandbox statusline theme title tui vim voice warnings"
)
_POINTERS = {
    "model": "Use `omni set SESSION --model NAME --thinking LEVEL`.",
    "permissions approvals": "Use `omni set SESSION --permissions MODE`.",
    "plan": "Use `omni set SESSION --permissions plan`, or Shift-Tab in the chat.",
    "rename": "Give the title too: /rename TITLE.",
    "cd cwd pwd": "`omni ls` shows the directory, and `omni set SESSION --cwd DIR` changes it.",
    "resume": "Use `omni attach`.",
    "fork worktree": "Use `omni fork`.",
    "side btw recap": "Use `omni ask`.",
    "diff": "Use `omni diff`.",
    "copy export": "Use `omni export`.",
    "import": "Use `omni import`.",
    "archive": "Use `omni archive`.",
    "delete": "Use `omni rm`.",
    "ps stop clean agent agents subagents": "Use `omni jobs`.",
    "mention": "Name the file in your prompt.",
    "quit exit": "Ctrl-D leaves the chat.",
    _IN_CODEX: "`omni open` continues the session in Codex's own interface.",
}
_REFUSED = {name: hint for names, hint in _POINTERS.items() for name in names.split()}
_INIT = (
    "Write AGENTS.md, a guide for contributors to this repository, under the title"
    ' "Repository Guidelines". If that file is already in the working directory, leave it as it'
    " is and say so. Look at the repository first, and then cover what applies: its layout, the"
    " commands to build, test and run it, its coding style and names, how tests are written, and"
    " the conventions for commits and pull requests that its history shows. Be specific, give"
    " examples, and keep to about 200 to 400 words of Markdown."
)


def typed_in(prompt: Message) -> tuple[str, str] | None:
    """Returns the name and the argument, if the prompt is one of Codex's commands."""
    found = None if prompt.literal else _TYPED.fullmatch(prompt.text.strip())
    if found and (found[1] in _RUN or found[1] in _REFUSED):
        return found[1], found[2] or ""
    return None


def init_prompt(argument: str) -> Message:
    return Message("user", (Text(f"{_INIT}\n\n{argument}".strip()),), synthetic=True)


def review_target(argument: str) -> Json:
    if argument:
        return {"type": "custom", "instructions": argument}
    return {"type": "uncommittedChanges"}


async def answer(
    name: str, *, server: Server, thread: Thread, launch: Launch, limits: tuple[UsageLimit, ...]
) -> list[Event]:
    """Returns the whole turn of a command that does not call the model."""
    match name:
        case "mcp":
            listed = await thread.call("mcpServerStatus/list", detail="toolsAndAuthOnly")
            lines = [*map(_server_line, listed["data"])] or ["No MCP server is set up."]
        case "skills":
            skills = await _skills(server, launch)
            lines = [f"{each.name}: {each.description}" for each in skills] or [
                "There is no skill."
            ]
        case "status":
            lines = [
                f"Codex {server.version}",
                f"Model: {thread.turns.model} (thinking: {thread.effort or 'default'})",
                f"Directory: {launch.cwd}",
                f"Permissions: {launch.permissions}",
                *_limit_lines(limits),
            ]
        case "usage":
            lines = [*_limit_lines(limits)]
        case _:
            message = f"/{name} works only in Codex's own interface."
            problem = Problem("unsupported", message, _REFUSED[name])
            return [CommandRan(), Ended(problem, sound=True)]
    return [CommandRan("\n".join(lines)), Ended()]


def _server_line(server: Json) -> str:
    tools = server.get("toolsError") or ", ".join(sorted(server["tools"])) or "no tools"
    return f"{server['name']} ({server.get('runtimeStatus') or 'unknown'}): {tools}"


def _limit_lines(limits: tuple[UsageLimit, ...]) -> Iterator[str]:
    for each in limits:
        until = time.strftime(", until %a %d %b %H:%M", time.localtime(each.resets_at))
        yield f"{each.name} limit: {each.used or 0:.0%} used{until if each.resets_at else ''}"
    if not limits:
        yield "Codex has reported no usage limit yet."


async def menu(server: Server, launch: Launch) -> Menu:
    commands = (
        EngineCommand(name=f"/{name}", description=description, argument_hint=hint)
        for name, (description, hint) in _RUN.items()
    )
    models = (
        Model(name=name, title=each["displayName"], description=each["description"])
        for name, each in (await server.models()).items()
        if not each["hidden"]
    )
    return Menu(commands=(*commands, *await _skills(server, launch)), models=tuple(models))


async def _skills(server: Server, launch: Launch) -> list[EngineCommand]:
    listed = await server.call("skills/list", cwds=[launch.cwd], forceReload=True)
    return [
        EngineCommand(name=f"${each['name']}", description=_description(each), kind="skill")
        for each in listed["data"][0]["skills"]
        if each["enabled"]
    ]


def _description(skill: Json) -> str:
    short = (skill.get("interface") or {}).get("shortDescription") or skill.get("shortDescription")
    return one_line(short or skill["description"])
