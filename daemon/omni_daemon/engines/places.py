"""Finding an engine's settings, for `Adapter.settings_files`."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path


def inside(folder: Path | str, *patterns: str) -> Iterator[str]:
    """A pattern with no wildcard is given as it is, whether or not such a file exists."""
    for pattern in patterns:
        for name in glob.iglob(pattern, root_dir=folder) if "*" in pattern else [pattern]:
            yield os.path.join(folder, name)


def at_or_above(cwd: str, *patterns: str) -> Iterator[str]:
    start = Path(cwd).resolve()
    for folder in (start, *start.parents):
        yield from inside(folder, *patterns)
