"""Command lines that begin with no command: omni's short forms, and habits from other agents.

A line is rewritten only if its meaning is plain. Any other gets a hint, since a wrong guess
could send a typo to a model.
"""

import re
import shlex
from difflib import get_close_matches

from msgspec import Struct

from omni_client.cli import commands, parameters
from omni_client.cli.commands import attach, send
from omni_client.cli.parameters import Option
from omni_protocol.errors import OmniError

_OWN_FLAGS = ("-h", "--help", "--version", "--install-completion", "--show-completion")
_EDIT = ("-b", "--edit-history")
_PRINT = ("-p", "--print")
_RESUME = ("-r", "--resume")
_CONTINUE = ("-c", "--continue")
_NAMES_SESSION = (*_CONTINUE, "-s", "--session", "--new")
_MODEL = re.compile(r"(gpt|claude|gemini)-\S+|o[0-9]\S*|opus|sonnet|haiku")
_NATIVE_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_REVISION = re.compile(r"\S*@[0-9]+")
_FIND_SESSION = (
    "`omni -c` opens the newest session here. `omni ls` lists the others, for `omni attach ID`.\n"
    "`omni import --last` brings in the newest that an engine's own program made here."
)
_INSTEAD = {
    word: hint
    for words, hint in {
        "exec run prompt --prompt": 'Use `omni send "TEXT"`.',
        "chat": "Use bare `omni`, or `omni attach SESSION`.",
        "claude codex gemini opencode pi": "Choose an engine with -e, as in `omni -e codex`.",
        "list sessions status": "Use `omni ls`.",
        "login logout auth mcp": "Do that in the engine's own program. `omni doctor` checks it.",
        "replay": "Use `omni rerun SESSION MSG --replay`.",
        "rebase edit drop replace slim": "Use `omni edit-history`, whose -h lists the ways.",
        "--fork-session": "Use `omni fork SESSION`, and then `omni`.",
        "--dangerously-skip-permissions --dangerously-bypass-approvals-and-sandbox --yolo": (
            "Use `--permissions all`."
        ),
        "--permission-mode --approval-mode --ask-for-approval --sandbox --full-auto": (
            "Use --permissions, with read-only, ask, edits or all."
        ),
        "--effort": "Use --thinking.",
        "--system-prompt --append-system-prompt": "Use --system.",
        "--output-format": "Use --json.",
        "--cd": "Use -C.",
        "-i --image": 'Use `omni send -a FILE "TEXT"`.',
    }.items()
    for word in words.split()
}


class _Line(Struct):
    options: list[list[str]] = []
    """The words of each option as they were typed."""
    values: dict[str, str] = {}
    """Maps each flag to its value, which is empty for a flag that takes none."""
    arguments: list[str] = []

    def has(self, *flags: str) -> bool:
        return any(flag in self.values for flag in flags)

    def without(self, *flags: str) -> list[str]:
        return [word for option in self.options if option[0] not in flags for word in option]


def spelled_out(words: list[str], is_piped: bool) -> list[str]:
    match words:
        case [first, *_] if first.partition("=")[0] in _OWN_FLAGS:
            return words
        case ["help"] | ["help", "help" | "-h" | "--help"]:
            return ["--help"]
        case ["help", name, *_]:
            if name not in commands.names():
                raise _no_command([name])
            return [name, "--help"]
        case ["version" | "-v" | "-V"]:
            return ["--version"]
        case ["resume", *rest] if "--last" not in rest:
            return _from_options(["--resume", *rest], is_piped)
        case ["resume" | "continue", *rest]:
            return _from_options(["-c", *(word for word in rest if word != "--last")], is_piped)
        case [first, *_] if first.startswith("-"):
            return _from_options(words, is_piped)
    raise _no_command(words)


def _no_command(words: list[str]) -> OmniError:
    name = words[0]
    if _REVISION.fullmatch(name):
        quoted = shlex.quote(name)
        hint = f"`omni show {quoted}` prints that revision, and `omni fork {quoted}` copies it."
        return OmniError("usage", f"There is no command {name!r}.", hint)
    hints = []
    if name in _INSTEAD:
        hints.append(_INSTEAD[name])
    elif close := get_close_matches(name.lower(), [*commands.names(), "help", "resume"]):
        hints.append(f"Did you mean {' or '.join(map(repr, close))}?")
    text = " ".join(words)
    if name not in _INSTEAD and (" " in text or not hints):
        hints.append(f"To send it as a message, use `omni send {shlex.quote(text)}`.")
    hints.append("`omni help` lists the commands.")
    return OmniError("usage", f"There is no command {name!r}.", " ".join(hints))


def _flags(command: parameters.Command) -> dict[str, bool]:
    """Maps each flag of the command to whether it takes a value."""
    return {
        flag: parameter.value_type is not bool
        for parameter in parameters.parameters_of(command)
        if isinstance(parameter.marker, Option)
        for flag in parameter.marker.flags.split()
    }


def _read(words: list[str]) -> _Line:
    takes_value, line = _flags(send.run), _Line()
    waiting = words[::-1]
    while waiting:
        word = waiting.pop()
        if word == "--":
            line.arguments += reversed(waiting)
            break
        if not word.startswith("-"):
            line.arguments.append(word)
            continue
        flag, value = word.partition("=")[::2] if word.startswith("--") else (word[:2], word[2:])
        typed = [word]
        if flag in _RESUME:
            typed = [flag]
            if not value and waiting and not waiting[-1].startswith("-"):
                value = waiting.pop()
        elif takes_value.get(flag) and word == flag and waiting:
            typed.append(value := waiting.pop())
        line.options.append(typed)
        line.values[flag] = value
    return line


def _from_options(words: list[str], is_piped: bool) -> list[str]:
    line = _read(words)
    if line.has("-F", "--file", *_EDIT):
        return _for_chat_file(words, line)
    _refuse_foreign(line)
    options, arguments = line.without(*_PRINT, *_RESUME), line.arguments
    if line.has(*_RESUME):
        options += ["-s", _session_to_resume(line)]
    names_session = line.has(*_NAMES_SESSION, *_RESUME)
    if line.has(*_PRINT):
        return ["send", *options, *([] if names_session else ["--new"]), "--", *arguments]
    if arguments and arguments[0] in commands.names() and not line.has("-m", "--message"):
        return [arguments[0], *options, *arguments[1:]]
    if line.has("-m", "--message") or (arguments and " " in arguments[-1].strip()):
        return ["send", *options, *(["--", *arguments] if arguments else [])]
    if arguments:
        raise _no_command(arguments)
    if is_piped or line.values.keys() - {*_flags(attach.run), *_RESUME, *_OWN_FLAGS}:
        return ["send", *options]
    # Settings imply a new session, because the current one would refuse any that differ.
    has_settings = line.values.keys() - {"--trust"}
    return ["attach", *options, *(["--new"] if has_settings and not names_session else [])]


def _for_chat_file(words: list[str], line: _Line) -> list[str]:
    if not line.has(*_EDIT):
        return ["send", *words]
    if not line.has("-F", "--file"):
        hint = "Use `omni -F FILE -b`, or `omni edit-history` for a session."
        raise OmniError("usage", "-b edits a chat file, and none was given.", hint)
    return ["edit-history", *(word for word in words if word not in _EDIT)]


def _refuse_foreign(line: _Line) -> None:
    known = {*_flags(send.run), *_flags(attach.run), *_PRINT, *_RESUME, *_OWN_FLAGS}
    is_for_command = line.arguments and line.arguments[0] in commands.names()
    for flag in line.values:
        if flag not in known and not is_for_command:
            close = get_close_matches(flag, sorted(known), 1)
            hint = f"Did you mean {close[0]}?" if close else "`omni help` lists what there is."
            raise OmniError("usage", f"There is no option {flag}.", _INSTEAD.get(flag, hint))
    if _MODEL.fullmatch(model := line.values.get("-m", "")):
        hint = f"Use `--model {model}`, or `omni send -m {model}` to send that word."
        raise OmniError("usage", "-m gives the message, not the model.", hint)
    if line.has("-c") and any(re.match(r"[\w.]+=", word) for word in line.arguments):
        hint = "Put that setting in the engine's own configuration."
        raise OmniError("usage", "-c goes on with the newest session, and takes no setting.", hint)


def _session_to_resume(line: _Line) -> str:
    session = line.values.get("-r") or line.values.get("--resume")
    if not session:
        raise OmniError("usage", "Say which session to resume.", _FIND_SESSION)
    if _NATIVE_ID.fullmatch(session):
        hint = f"Bring it in with `omni import {session}`, and then run `omni`."
        raise OmniError("usage", "That is the id of an engine's own session.", hint)
    return session
