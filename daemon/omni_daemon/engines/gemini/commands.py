"""The user's own commands and skills, which only Gemini CLI's interface would expand."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common.folder_settings import load
from omni_daemon.engines.common.settings_files import read_regular
from omni_daemon.engines.gemini import paths, settings
from omni_daemon.engines.gemini.expansions import mention
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.views import EngineCommand

_ARGUMENTS = "{{args}}"
_TYPED = re.compile(r"\s*(/[\w.:-]+)(?:\s+(.*))?", re.DOTALL)
_INCLUDED_FILE = re.compile(r"@\{\s*([^{}]+?)\s*\}")
_FRONT_MATTER = re.compile(r"---\r?\n(.*?)\r?\n---", re.DOTALL)
_OPEN = "`omni open` continues the session in Gemini's own interface, which can."
_OF_THE_INTERFACE = {
    "/chat": "`omni ls` lists the sessions.",
    "/model": "Use `omni set --model`.",
    "/plan": "Use `omni set --permissions plan`.",
    "/resume": "`omni ls` lists the sessions.",
    "/rewind": "Use `omni undo` or `omni rerun`.",
    "/stats": "`omni context` shows what the model gets.",
    "/tasks": "`omni jobs` lists them.",
} | dict.fromkeys(
    re.findall(
        r"\S+",
        "/agents /auth /bug /commands /copy /directory /docs /editor /footer /hooks /ide /mcp "
        "/permissions /policies /privacy /quit /settings /setup-github /shortcuts /skills "
        "/terminal-setup /theme /tools /upgrade /vim",
    ),
    _OPEN,
)


class Custom(Struct, frozen=True):
    entry: EngineCommand
    template: str


def find(launch: Launch) -> dict[str, Custom]:
    """Returns them by name. A project's replaces the user's only if the folder is trusted."""
    home, project = paths.home(launch.env), Path(launch.cwd, ".gemini")
    folders = [*sorted(home.glob("extensions/*/")), home]
    skill_folders = [*folders, home.parent / ".agents"]
    if launch.trusted:
        skill_folders += [project, project.parent / ".agents"]
    folders.insert(len(folders) if launch.trusted else 0, project)
    disabled = settings.value(settings.layers(launch), "skills", "disabled") or ()
    skills = (each for folder in skill_folders for each in _skills(folder))
    found = [each for each in skills if each.entry.name[1:] not in disabled]
    found += (each for folder in folders for each in _commands(folder / "commands"))
    return {each.entry.name: each for each in found}


def _commands(folder: Path) -> Iterator[Custom]:
    for path in sorted(folder.rglob("*.toml")):
        table = load(path) or {}
        if isinstance(template := table.get("prompt"), str):
            words = path.relative_to(folder).with_suffix("").parts
            entry = EngineCommand(
                name="/" + ":".join(re.sub(r"[^A-Za-z0-9_.-]", "_", word) for word in words),
                description=first_line(str(table.get("description") or f"From {path.name}")),
                argument_hint="ARGUMENTS" if _ARGUMENTS in template else "",
            )
            yield Custom(entry, template)


def _skills(folder: Path) -> Iterator[Custom]:
    for path in sorted(folder.glob("skills/*/SKILL.md")):
        head = _FRONT_MATTER.match((read_regular(path) or b"").decode(errors="replace"))
        if head and (name := _field(head[1], "name")):
            entry = EngineCommand(
                name="/" + name.replace(" ", "-"),
                description=first_line(_field(head[1], "description")),
                kind="skill",
            )
            yield Custom(entry, f"Use the skill {name}\n\n{_ARGUMENTS}")


def _field(front_matter: str, name: str) -> str:
    found = re.search(rf"^{name}: *(?:[>|]-?)?(.*(?:\n[ \t].*)*)", front_matter, re.MULTILINE)
    return " ".join(found[1].split()).strip("\"'") if found else ""


def expand(text: str, launch: Launch) -> tuple[str, str] | None:
    """Returns a command's name and its prompt, or None if the text is no command.

    Raises `OmniError` for a command that cannot be run here.
    """
    if not (typed := _TYPED.fullmatch(text)):
        return None
    name, arguments = typed[1], (typed[2] or "").strip()
    if not (custom := find(launch).get(name)):
        if hint := _OF_THE_INTERFACE.get(name):
            raise OmniError("unsupported", f"Gemini cannot run {name} through omni.", hint)
        return None
    if "!{" in custom.template:
        message = f"{name} runs a shell command, which omni cannot check against Gemini's policies."
        raise OmniError("unsupported", message, _OPEN)
    template = _INCLUDED_FILE.sub(lambda found: mention(found[1]), custom.template)
    if _ARGUMENTS in template:
        return name, template.replace(_ARGUMENTS, arguments)
    return name, f"{template}\n\n{text.strip()}" if arguments else template
