"""The real programs that tests run, and the sealed place in which they run them."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from omni_daemon.mock_model import prepare_home

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
NODE_MODULES = TOOLS / "node_modules"
WHEELS = TOOLS / "wheels"
"""All that `pip install --no-index --find-links` needs to build and install omni."""
ENGINES = ("claude", "codex", "gemini", "opencode")


def pinned(name):
    """The path of a program in engines.json."""
    if found := shutil.which(name, path=NODE_MODULES / ".bin"):
        return Path(found)
    raise FileNotFoundError(f"{name} is not installed. Run `make setup`.")


def nvim():
    """None without one that is recent enough. `make nvim` looks in the same way."""
    found = shutil.which("nvim", path=f"{TOOLS}/nvim/bin:{os.environ['PATH']}")
    check = [found, "--clean", "--headless", '+execute "cquit" !has("nvim-0.10")']
    env = {"NVIM_LOG_FILE": os.devnull}
    return found if found and subprocess.run(check, env=env).returncode == 0 else None


@dataclass
class Sealed:
    root: Path
    """Short, so that a socket below it has a valid path."""
    home: Path
    project: Path
    bin: Path
    """First on PATH. Removing an engine's link from it uninstalls that engine."""
    env: dict[str, str]


@contextmanager
def seal(url):
    """A new home and project whose engines know only the model server at `url`."""
    with tempfile.TemporaryDirectory(prefix="omni-", dir="/tmp", ignore_cleanup_errors=True) as top:
        root = Path(top).resolve()
        home, project, programs = root / "home", root / "project", root / "bin"
        project.mkdir()
        programs.mkdir()
        for name in (*ENGINES, "acpx"):
            (programs / name).symlink_to(NODE_MODULES / ".bin" / name)
        # Only node itself, since npm puts the user's own engines in the same folder.
        if node := shutil.which("node"):
            (programs / "node").symlink_to(node)
        path = ":".join(map(str, [programs, *_system_folders(root)]))
        yield Sealed(root, home, project, programs, prepare_home(home, url, path))


def _system_folders(root):
    """The system's programs. A folder that holds an engine gives way to links to all the rest."""
    for number, folder in enumerate(map(Path, ["/usr/bin", "/bin"])):
        if not any((folder / name).exists() for name in ENGINES):
            yield folder
            continue
        links = root / f"system{number}"
        links.mkdir()
        for program in folder.iterdir():
            if program.name not in ENGINES:
                (links / program.name).symlink_to(program)
        yield links
