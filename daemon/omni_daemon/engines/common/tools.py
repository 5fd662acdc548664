"""The form in which an engine's tools.py describes its tools."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from omni_protocol.requests.edits import Edit
from omni_protocol.views import ToolKind


class Script(Struct, frozen=True, kw_only=True):
    """What a tool call does whose input is free text."""

    paths: Sequence[str] = ()
    commands: Sequence[str] = ()
    diff: Sequence[str] = ()
    edits: Iterable[Edit] = ()
    """Few callers want these, so they may be worked out as they are read."""


class Tools(Struct, frozen=True, kw_only=True):
    names: Mapping[ToolKind, Sequence[str]]
    """The names of the engine's tools, in lower case, by what they do."""
    path_arguments: Sequence[str] = ()
    """These arguments name the file or folder that a tool works on."""
    replacement_arguments: Sequence[tuple[str, str]] = ()
    """Each pair of arguments holds a text and its replacement."""
    nested_arguments: Sequence[str] = ()
    """These arguments hold further edits, as a list or as a patch."""
    read_script: Callable[[str], Script] | None = None
    output_wrapper: str | None = None
    """A regular expression for what the engine puts around a tool's own output."""
