"""Where keys and logins are kept, so that no snapshot copies them."""

import os
import pwd
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

PRIVATE_FOLDERS = (".ssh", ".gnupg", ".aws", ".claude", ".codex", ".gemini")


def homes(env: Mapping[str, str]) -> list[Path]:
    names = {env.get("HOME", ""), os.environ.get("HOME", "")}
    with suppress(KeyError):  # A container's user may have no entry.
        names.add(pwd.getpwuid(os.getuid()).pw_dir)
    return [Path(os.path.realpath(name)) for name in names if os.path.isabs(name)]


def logins_within(root: Path, env: Mapping[str, str]) -> frozenset[bytes]:
    """Returns the paths below `root` at which an engine keeps its login."""
    home = env.get("HOME", "")
    claude = env.get("CLAUDE_CONFIG_DIR") or f"{home}/.claude"
    codex = env.get("CODEX_HOME") or f"{home}/.codex"
    gemini = f"{env.get('GEMINI_CLI_HOME') or home}/.gemini"
    names = (
        f"{claude}/.credentials.json",
        f"{codex}/auth.json",
        f"{gemini}/oauth_creds.json",
        f"{gemini}/gemini-credentials.json",
    )
    files = (Path(os.path.realpath(root / name)) for name in names)
    return frozenset(bytes(file.relative_to(root)) for file in files if root in file.parents)
