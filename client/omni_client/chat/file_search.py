"""Finds the paths that a few typed letters may mean."""

import glob
import os
import re
import subprocess
from contextlib import suppress
from itertools import islice

# A repository's fsmonitor setting names a program, which git would run.
_LIST_FILES = "git -c core.fsmonitor=false ls-files -z --cached --others --exclude-standard"
_MOST_OUTSIDE_GIT = 10_000
# These keep a search within a frame's time in any project. Short paths are tried first.
_MOST_MATCHES, _MOST_SEARCHED_LOOSELY = 300, 200_000


def beginning_with(typed: str, cwd: str) -> list[str]:
    """Completes a path as a shell does. A folder ends in a slash."""
    expanded = os.path.expanduser(typed)
    return [
        typed
        + path.removeprefix(expanded)
        + ("/" if os.path.isdir(os.path.join(cwd, path)) else "")
        for path in sorted(glob.glob(glob.escape(expanded) + "*", root_dir=cwd))[:_MOST_MATCHES]
    ]


def _listed(cwd: str) -> list[str]:
    with suppress(OSError, subprocess.CalledProcessError):
        listed = subprocess.run(_LIST_FILES.split(), cwd=cwd, capture_output=True, check=True)
        return listed.stdout.decode(errors="replace").split("\0")[:-1]
    paths: list[str] = []
    for folder, folders, names in islice(os.walk(cwd), _MOST_OUTSIDE_GIT):
        folders[:] = [name for name in folders if name[0] != "." and name != "node_modules"]
        paths += [os.path.join(folder, name).removeprefix(f"{cwd}/") for name in names]
        if len(paths) > _MOST_OUTSIDE_GIT:
            break
    return paths


def _lowered(text: str) -> str:
    """Changes only ASCII letters, so that every character keeps its place."""
    return text.encode(errors="replace").lower().decode()


class ProjectFiles:
    """The files that git does not ignore, or those of a plain folder. Listing them is slow."""

    def __init__(self, cwd: str) -> None:
        paths = sorted({path for path in _listed(cwd) if "\n" not in path})
        # One text is searched many times faster than a list is.
        self._lines = "".join(f"\n{path}" for path in sorted(paths, key=len)) + "\n"
        self._lowered = _lowered(self._lines)

    def containing(self, typed: str) -> list[str]:
        """Returns first the paths whose file name begins with `typed`, or else holds it."""
        wanted, found, end = _lowered(typed), [], 1
        for _ in range(_MOST_MATCHES):
            at = self._lowered.find(wanted, end)
            if not 0 <= at < len(self._lines):
                break
            start, end = self._lines.rfind("\n", 0, at) + 1, self._lines.index("\n", at) + 1
            found.append(self._lines[start : end - 1])

        def rank(path: str) -> tuple[bool, bool]:
            name = _lowered(os.path.basename(path))
            return not name.startswith(wanted), wanted not in name

        return sorted(found, key=rank)

    def spelling(self, typed: str) -> list[str]:
        """Returns the paths that have the typed letters in that order, the closest first."""
        letters = "".join(f"[^{each}\n]*+({each})" for each in map(re.escape, _lowered(typed)))
        matches = re.compile(f"\n{letters}").finditer(self._lowered, 0, _MOST_SEARCHED_LOOSELY)
        closest = sorted(islice(matches, _MOST_MATCHES), key=lambda m: m.end() - m.start(1))
        return [self._lines[m.start() + 1 : self._lines.index("\n", m.end())] for m in closest]
