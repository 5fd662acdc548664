"""The real programs that tests run, and the sealed place in which they run them."""

import ctypes
import fcntl
import os
import shutil
import socket
import struct
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from omni_daemon.rehearsal import prepare_home

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
NODE_MODULES = TOOLS / "node_modules"
WHEELS = TOOLS / "wheels"
"""All that `pip install --no-index --find-links` needs to build and install omni."""
ENGINES = ("claude", "codex", "gemini", "opencode")

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def _installed(name, path):
    if found := shutil.which(name, path=path):
        return Path(found)
    raise FileNotFoundError(f"{name} is not installed. Run `make setup`.")


def pinned(name):
    """The path of a program in engines.json."""
    return _installed(name, NODE_MODULES / ".bin")


def nvim():
    return _installed("nvim", f"{os.environ['PATH']}:{TOOLS}/nvim/bin")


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


def has_only_loopback():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def leave_network():
    """Moves this process to a network with only loopback, where the system allows it.

    Call it before any thread starts. Children inherit the network.
    """
    if sys.platform != "linux" or has_only_loopback():
        return
    # A system may grant the namespace and then refuse to set it up, and there is no way back.
    if (child := os.fork()) == 0:
        try:
            _unshare_network()
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1] == 0:
        _unshare_network()


def _unshare_network():
    unshare = ctypes.CDLL(None).unshare
    user, group = os.getuid(), os.getgid()
    if unshare(_CLONE_NEWNET) != 0:
        if unshare(_CLONE_NEWUSER | _CLONE_NEWNET) != 0:
            raise PermissionError("This system grants no network namespace.")
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
