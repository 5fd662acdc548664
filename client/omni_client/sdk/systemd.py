"""The systemd user units: the files in systemd/, with this installation's paths."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence

import omni_client
from omni_protocol import paths
from omni_protocol.errors import OmniError

SOCKET, SERVICE = "omni.socket", "omni.service"

_LONGEST_SOCKET_PATH = 107


def folder() -> str:
    base = os.environ.get("XDG_CONFIG_HOME", "")
    return os.path.join(
        base if os.path.isabs(base) else os.path.expanduser("~/.config"), "systemd", "user"
    )


def _quoted(words: Sequence[str]) -> str:
    """Quotes words as systemd.syntax(7) and systemd.unit(5) require."""
    escaped = (re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") for word in words)
    return " ".join(f'"{word}"' for word in escaped)


def _listen_line() -> str:
    return f"ListenStream={paths.socket_file().replace('%', '%%')}"


def _start_line(command: Sequence[str]) -> str:
    # The colon turns off the expansion of $NAME.
    return f"ExecStart=:{_quoted(command)}"


def _environment_line() -> str:
    if os.environ.get("OMNI_HOME"):
        return f"Environment={_quoted([f'OMNI_HOME={paths.data_folder()}'])}"
    own = {
        "XDG_DATA_HOME": paths.data_folder(),
        "XDG_STATE_HOME": paths.state_folder(),
        "XDG_CONFIG_HOME": os.path.dirname(paths.config_file()),
    }
    settings = [f"{name}={os.path.dirname(path)}" for name, path in own.items()]
    return f"Environment={_quoted([*settings, 'OMNI_HOME='])}"


def _lines(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []


def are_installed() -> bool:
    """Whether units exist for this store. With another OMNI_HOME the client starts the daemon."""
    home = os.path.expanduser("~")
    lines = _lines(os.path.join(folder(), SOCKET))
    return _listen_line() in [line.replace("=%h/", f"={home}/") for line in lines]


def start_another(command: Sequence[str]) -> bool:
    """Whether the units start a program other than `command`."""
    lines = _lines(os.path.join(folder(), SERVICE))
    return any(line.startswith("ExecStart=:") and line != _start_line(command) for line in lines)


def start_a_removed_program() -> bool:
    """Whether the installation that wrote the units is gone, as after `pipx uninstall`."""
    for line in _lines(os.path.join(folder(), SERVICE)):
        if program := re.match(r'ExecStart=:("(?:[^"\\]|\\.)*")', line):
            return not os.path.exists(shlex.split(program[1])[0].replace("%%", "%"))
    return False


def check(command: Sequence[str]) -> None:
    """Refuses, before anything is changed, an installation that could not work."""
    if len(os.fsencode(paths.socket_file())) > _LONGEST_SOCKET_PATH:
        message = f"{paths.socket_file()} is too long a path for systemd to listen on."
        raise OmniError("unsupported", message, "Set OMNI_HOME to a shorter one.")
    if not all(line.isprintable() for line in (_environment_line(), _start_line(command))):
        raise OmniError("unsupported", "systemd cannot take a path with a control character.")
    if os.path.exists(os.path.join(folder(), SOCKET)) and not are_installed():
        message = f"The units in {folder()} serve another store."
        raise OmniError("conflict", message, "`omni daemon uninstall` removes them.")
    systemctl("daemon-reload")


def install(command: Sequence[str]) -> None:
    own = {
        line.partition("=")[0]: line
        for line in (_listen_line(), _start_line(command), _environment_line())
    }
    os.makedirs(folder(), exist_ok=True)
    for name in (SOCKET, SERVICE):
        template = _lines(os.path.join(os.path.dirname(omni_client.__file__), "systemd", name))
        with open(os.path.join(folder(), name), "w", encoding="utf-8") as file:
            file.writelines(own.get(line.partition("=")[0], line) + "\n" for line in template)
    systemctl("daemon-reload")
    systemctl("enable", SOCKET)


def uninstall() -> None:
    """The files go even if systemd cannot be reached, so that commands work again."""
    try:
        systemctl("disable", "--now", SOCKET, SERVICE)
    finally:
        for name in (SOCKET, SERVICE):
            if os.path.lexists(path := os.path.join(folder(), name)):
                os.unlink(path)
    systemctl("daemon-reload")


def systemctl(*words: str) -> None:
    command = ["systemctl", "--user", *words]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        message = "There is no systemctl on PATH."
    else:
        if done.returncode == 0:
            return
        message = f"`{' '.join(command)}` failed: {done.stderr.strip()}"
    hint = "omni needs no units: without them, any command starts the daemon."
    if are_installed():
        hint = (
            "See `journalctl --user -u omni`. Outside a login, systemd needs "
            "`loginctl enable-linger`. `omni daemon uninstall` does without it."
        )
    raise OmniError("daemon", message, hint)
