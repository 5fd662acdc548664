"""The pinned pi, which needs a newer Node than the other engines do."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from omni_daemon.system.manifests import manifests

_TOOLS = Path(__file__).parents[2] / ".tools"


def _recent_node():
    """`make node` looks in the same way."""
    if not (node := shutil.which("node", path=f"{_TOOLS}/node/bin:{os.environ['PATH']}")):
        return None
    version = subprocess.run([node, "--version"], capture_output=True, text=True, env={}).stdout
    return node if [int(each) for each in version[1:].split(".")[:2] if each] >= [22, 19] else None


_NODE = _recent_node()
HAS_PI = _NODE is not None
needs_pi = pytest.mark.skipif(not HAS_PI, reason="pi needs Node 22.19. Run `make node`.")
PI = pytest.param("pi", marks=needs_pi)


def install_pi(programs):
    """Puts a `pi` in the folder. It sees no vendor's key, since it would call that vendor."""
    if not _NODE:
        return
    variables = (each for manifest in manifests().values() for each in manifest.mock.env.items())
    keys = [name for name, value in variables if value == "$key"]
    command = shlex.join([_NODE, str(_TOOLS / "node_modules/.bin/pi")])
    (programs / "pi").write_text(f'#!/bin/sh\nunset {" ".join(keys)}\nexec {command} "$@"\n')
    (programs / "pi").chmod(0o755)
