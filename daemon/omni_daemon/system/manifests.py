"""The facts about each vendor's program that code outside `engines/` needs.

They are data, in `engines/KIND/manifest.toml`, so that reading them imports no engine.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Login(_Table, frozen=True):
    """Where the program keeps its login: `files` in `folder`, which is below the home folder."""

    folder: str
    files: tuple[str, ...]
    variable: str
    """The environment variable that moves the folder."""
    below_variable: str = ""
    """The rest of the folder's path, if the variable names a folder above it."""

    def paths(self, env: Mapping[str, str]) -> list[Path]:
        home = env.get("HOME", "")
        folder = Path(f"{home}/{self.folder}")
        if moved := env.get(self.variable):
            expanded = home + moved[1:] if moved.startswith("~/") else moved
            folder = Path(expanded, self.below_variable)
        return [folder / name for name in self.files]


class Mock(_Table, frozen=True):
    """What points the program at the scripted model. `$url` and `$key` are filled in."""

    env: dict[str, str] = {}
    files: dict[str, str] = {}
    """The text of each file, by its path below the home folder."""


class Manifest(_Table, frozen=True):
    title: str
    """The program's name in a sentence."""
    project_settings: tuple[str, ...]
    """The names of a project's files and folders that can make the program run something."""
    login: Login
    mock: Mock
    overrides: dict[str, tuple[str, ...]] = {}
    """For a flag of its own interface, those of omni's `--flag=value` that it refuses beside it."""
    has_jobs: bool = True
    """Whether it can run work in the background, which `doctor --deep` then tries."""


@cache
def manifests() -> Mapping[str, Manifest]:
    """Returns the manifests by the kind of engine."""
    files = sorted(Path(__file__).parents[1].glob("engines/*/manifest.toml"))
    return {
        file.parent.name: msgspec.toml.decode(file.read_bytes(), type=Manifest) for file in files
    }


def titles(conjunction: str) -> str:
    """Names all the programs, as in "Claude Code, Codex or pi"."""
    *others, last = (manifest.title for manifest in manifests().values())
    return f"{', '.join(others)} {conjunction} {last}"


def project_settings() -> set[str]:
    return {name for manifest in manifests().values() for name in manifest.project_settings}
