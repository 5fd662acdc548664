"""Where keys and logins are kept, so that no snapshot copies them."""

import os
import pwd
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from omni_daemon.system.manifests import manifests


def private_folders() -> list[str]:
    """Returns the folders below a home that hold keys or logins."""
    return [".ssh", ".gnupg", ".aws", *(each.login.folder for each in manifests().values())]


def homes(env: Mapping[str, str]) -> list[Path]:
    names = {env.get("HOME", ""), os.environ.get("HOME", "")}
    with suppress(KeyError):  # A container's user may have no entry.
        names.add(pwd.getpwuid(os.getuid()).pw_dir)
    return [Path(os.path.realpath(name)) for name in names if os.path.isabs(name)]


def logins_within(root: Path, env: Mapping[str, str]) -> frozenset[bytes]:
    """Returns the paths below `root` at which an engine keeps its login."""
    names = (path for each in manifests().values() for path in each.login.paths(env))
    files = (Path(os.path.realpath(root / name)) for name in names)
    return frozenset(bytes(file.relative_to(root)) for file in files if root in file.parents)
