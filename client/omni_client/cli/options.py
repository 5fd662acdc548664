"""Arguments and options that several commands take."""

import os
from typing import Annotated

from msgspec import Struct

from omni_client.cli.parameters import Argument, Option
from omni_client.render.words import parse_engine
from omni_protocol.errors import OmniError
from omni_protocol.settings import Permissions, Settings, ThinkingLevel

_SESSION_HELP = "An id, a prefix of one, a name, or . for the current session."

SessionArgument = Annotated[str | None, Argument("[SESSION]", _SESSION_HELP, "session")]
SessionOption = Annotated[
    str | None, Option("-s --session", "The same as the argument.", "SESSION", "session")
]
Json = Annotated[bool, Option("--json", "Print JSON.")]
Yes = Annotated[bool, Option("-y --yes", "Do not ask first.")]
NoWait = Annotated[bool, Option("--no-wait", "Print the session's id and leave the turn running.")]
Timeout = Annotated[
    float | None, Option("--timeout", "Interrupt the turn after this long.", "SECONDS")
]
Trust = Annotated[
    bool,
    Option("--trust", "Let this folder's own hooks, MCP servers and settings run, from now on."),
]
Worktree = Annotated[bool, Option("--worktree", "Work in a new git worktree.")]
Count = Annotated[
    int, Option("-n --count", "Attempts for each engine, each in a worktree.", "COUNT")
]


def one_session(argument: str | None, option: str | None) -> str | None:
    if argument is not None and option is not None:
        raise OmniError("usage", "Two sessions were given.", "Use the argument or -s, not both.")
    return option if argument is None else argument


def session_and_rest(
    words: list[str] | None, option: str | None, what: str
) -> tuple[str | None, str | None]:
    """Reads `[SESSION] WHAT`, where one word alone is WHAT."""
    words = words or []
    most = 2 if option is None else 1
    if len(words) > most:
        raise OmniError("usage", "There are too many arguments.", f"Put the {what} in quotes.")
    return words[0] if len(words) == 2 else option, words[-1] if words else None


class Which(Struct):
    """The session that a command acts on, given as [SESSION] or with -s."""

    session: SessionArgument = None
    session_option: SessionOption = None

    @property
    def reference(self) -> str | None:
        return one_session(self.session, self.session_option)


class SettingsOptions(Struct):
    engine: Annotated[
        list[str] | None,
        Option("-e --engine", "The engine, and its model.", "NAME[:MODEL]", "engine"),
    ] = None
    model: Annotated[str | None, Option("--model", "The model.", "MODEL")] = None
    thinking: Annotated[
        ThinkingLevel | None,
        Option("--thinking", "How hard it thinks: off, low, medium, high, xhigh or max.", "LEVEL"),
    ] = None
    permissions: Annotated[
        Permissions | None,
        Option(
            "--permissions",
            "What it may do: read-only, plan, ask, edits, auto or all.",
            "MODE",
        ),
    ] = None
    directory: Annotated[str | None, Option("-C", "The directory that it works in.", "DIR")] = None
    name: Annotated[str | None, Option("--name", "A name to call the session by.", "NAME")] = None
    system: Annotated[
        str | None, Option("--system", "Instructions to add to the engine's own.", "TEXT")
    ] = None

    def each(self) -> list[Settings]:
        """Returns the settings for each -e that was given."""
        cwd = self.directory and os.path.abspath(self.directory)
        engines = [parse_engine(choice) for choice in self.engine or [""]]
        if self.model and any(model not in (None, self.model) for _, model in engines):
            raise OmniError("usage", "-e and --model name different models.", "Give one of them.")
        return [
            Settings(
                engine=name,
                model=model or self.model,
                thinking=self.thinking,
                permissions=self.permissions,
                cwd=cwd,
                name=self.name,
                system=self.system,
            )
            for name, model in engines
        ]

    def one(self) -> Settings:
        if len(self.engine or ()) > 1:
            raise OmniError("usage", "This command takes one engine.", "Give -e once.")
        return self.each()[0]
