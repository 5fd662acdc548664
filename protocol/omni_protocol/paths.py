"""Where omni keeps its files. These are strings, because importing pathlib slows every command."""

import os


def _folder(variable: str, fallback: str) -> str:
    if home := os.environ.get("OMNI_HOME"):
        return os.path.abspath(os.path.expanduser(home))
    base = os.environ.get(variable, "")
    # The XDG specification says to ignore a relative path.
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(fallback), "omni")


def data_folder() -> str:
    return _folder("XDG_DATA_HOME", "~/.local/share")


def state_folder() -> str:
    return _folder("XDG_STATE_HOME", "~/.local/state")


def config_file() -> str:
    return os.path.join(_folder("XDG_CONFIG_HOME", "~/.config"), "config.toml")


def store_file() -> str:
    return os.path.join(data_folder(), "omni.db")


def trust_file() -> str:
    """It lists the folders that the user has trusted."""
    return os.path.join(data_folder(), "trusted-folders.json")


def kept_folder() -> str:
    """It holds what must not be lost: a file's last copy, or editor text that was not used."""
    return os.path.join(data_folder(), "kept")


def backup_folder() -> str:
    """It holds the old versions of chat files."""
    return os.path.join(data_folder(), "chat-file-backups")


def log_file() -> str:
    return os.path.join(state_folder(), "daemon.log")


def socket_file() -> str:
    """It lies beside the store, so that a login shell, cron and a service find the same daemon."""
    return os.path.join(data_folder(), "omni.sock")


def lock_file() -> str:
    """The daemon holds an flock on it, and writes its pid there."""
    return os.path.join(data_folder(), "daemon.lock")
