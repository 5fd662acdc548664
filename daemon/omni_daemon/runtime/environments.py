"""When two senders' environments may share an engine."""

import re

from omni_daemon.engines.base import Environment

# Only what is known to describe a terminal is ignored. Any other name might pick an account.
_OF_THE_TERMINAL = re.compile(
    r"""_|SHLVL|(OLD)?PWD|LINES|COLUMNS|WINDOWID|STY|WINDOW|GPG_TTY|TTY|SSH_(TTY|CLIENT|CONNECTION)
    |(NO|FORCE)_COLOR|COLORTERM|COLORFGBG|LS_?COLORS|EDITOR|VISUAL|PAGER|LESS|PS[0-4]|NVIM|MYVIMRC
    |XDG_(SESSION_ID|VTNR|ACTIVATION_TOKEN)|DESKTOP_STARTUP_ID|INVOCATION_ID|JOURNAL_STREAM|WT_SESSION
    |OMNI_(SESSION|EDITOR|PAGER)|TERM|TERMINFO|TMUX|ZELLIJ|VIM|VIMRUNTIME|INSIDE_EMACS|SYSTEMD_EXEC_PID
    |(TERM|TMUX|ZELLIJ|KITTY|ALACRITTY|WEZTERM|ITERM|KONSOLE|GNOME_TERMINAL|GHOSTTY|VTE|VSCODE|ZED
      |STARSHIP|ATUIN|P9K|_P9K)_\w+""",
    re.VERBOSE,
)
_OF_THE_LOGIN = re.compile(
    r"SSH_(AUTH_SOCK|AGENT_PID)|(WAYLAND_)?DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|XDG_SESSION_\w+"
)


def interchangeable(one: Environment, other: Environment) -> bool:
    return one is other or not _differences(one, other)


def of_one_account(one: Environment, other: Environment) -> bool:
    """Whether they differ only in which login they come from, which is not worth a job."""
    return all(_OF_THE_LOGIN.fullmatch(name) for name in _differences(one, other))


def _differences(one: Environment, other: Environment) -> set[str]:
    return {name for name, _ in one.items() ^ other.items() if not _OF_THE_TERMINAL.fullmatch(name)}
