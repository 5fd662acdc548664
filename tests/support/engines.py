"""The real programs that tests run, and the sealed place in which they run them."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from omni_daemon.mock_model import prepare_home
from tests.support.pi import install_pi

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
NODE_MODULES = TOOLS / "node_modules"
WHEELS = TOOLS / "wheels"
"""This has all that `pip install --no-index --find-links` needs to build and install omni."""
ENGINES = ("claude", "codex", "gemini", "opencode")
SLOW_TO_START = ("gemini", "opencode", "pi")


def pinned(name):
    """Returns the path of a program that engines.json pins."""
    if found := shutil.which(name, path=NODE_MODULES / ".bin"):
        return Path(found)
    raise FileNotFoundError(f"{name} is not installed. Run `make setup`.")


def nvim():
    """Returns a recent enough Neovim, or None. `make nvim` looks in the same way."""
    found = shutil.which("nvim", path=f"{TOOLS}/nvim/bin:{os.environ['PATH']}")
    check = [found, "--clean", "--headless", '+execute "cquit" !has("nvim-0.10")']
    env = {"NVIM_LOG_FILE": os.devnull}
    return found if found and subprocess.run(check, env=env).returncode == 0 else None


@dataclass
class Sealed:
    root: Path
    """The path is short, because that of a socket below it has a length limit."""
    home: Path
    project: Path
    bin: Path
    """This comes first on PATH. Removing an engine's link from it uninstalls that engine."""
    env: dict[str, str]


@contextmanager
def seal(url):
    """Yields a new home and project whose engines know only the model server at `url`."""
    with tempfile.TemporaryDirectory(prefix="omni-", dir="/tmp", ignore_cleanup_errors=True) as top:
        root = Path(top).resolve()
        home, project, programs = root / "home", root / "project", root / "bin"
        project.mkdir()
        programs.mkdir()
        for name in (*ENGINES, "acpx"):
            (programs / name).symlink_to(NODE_MODULES / ".bin" / name)
        install_pi(programs)
        # Only node itself, since npm puts the user's own engines in the same folder.
        if node := shutil.which("node"):
            (programs / "node").symlink_to(node)
        path = ":".join(map(str, [programs, *_system_folders(root)]))
        yield Sealed(root, home, project, programs, prepare_home(home, url, path))


def _system_folders(root):
    """Yields the folders of the system's programs, with any installed engine left out."""
    hidden = (*ENGINES, "pi")
    for number, folder in enumerate(map(Path, ["/usr/bin", "/bin"])):
        if not any((folder / name).exists() for name in hidden):
            yield folder
            continue
        links = root / f"system{number}"
        links.mkdir()
        for program in folder.iterdir():
            if program.name not in hidden:
                (links / program.name).symlink_to(program)
        yield links
