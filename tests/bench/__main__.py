"""python -m tests.bench [SECTION...] [--sessions FOLDER]"""

import argparse
import os
import platform
from importlib import import_module
from pathlib import Path

from omni_daemon.mock_model.network import has_only_loopback, leave_network
from tests.bench.place import new_place

# These share one daemon, so that `memory` finds it after the ordinary work of the others.
_SHARING = ("sending", "forking", "streaming", "memory", "history")
_APART = (
    "lived_in",
    "loads",
    "sweep",
    "snapshots",
    "blame",
    "importing",
    "searching",
    "chat",
    "prompt_cache",
)
_ON_SESSIONS = ("sizes", "slimming", "usage", "rescuing")
_DEFAULT = (*_SHARING, "lived_in")


def main():
    sections = (*_SHARING, *_APART, *_ON_SESSIONS)
    parser = argparse.ArgumentParser("make bench", description="Measures omni beside its peers.")
    help = f"{', '.join(sections)} or all. By default: {', '.join(_DEFAULT)}."
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=help)
    parser.add_argument(
        "--sessions",
        type=Path,
        metavar="FOLDER",
        help=f"Real sessions, for {', '.join(_ON_SESSIONS)} and, if you wish, sweep.",
    )
    arguments = parser.parse_args()
    asked = arguments.sections or _DEFAULT
    if (needy := set(asked) & set(_ON_SESSIONS)) and not arguments.sessions:
        parser.error(f"`{needy.pop()}` needs --sessions FOLDER, such as ~/.claude/projects.")
    if unknown := set(asked) - {*sections, "all"}:
        parser.error(f"There is no section {unknown.pop()}. Give {help}")
    chosen = [name for name in sections if name in asked or "all" in asked]

    leave_network()
    network = "loopback only" if has_only_loopback() else "open"
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, network {network}", end=", ")
    print(f"Python {platform.python_version()}. Times are medians, with the middle half.")
    if sharing := [name for name in chosen if name in _SHARING]:
        with new_place() as place:
            for name in sharing:
                import_module(f"tests.bench.{name}").measure(place)
    for name in filter(_APART.__contains__, chosen):
        section = import_module(f"tests.bench.{name}")
        if name == "sweep" and arguments.sessions:
            section.main(arguments.sessions.expanduser())
        else:
            section.main()
    for name in filter(_ON_SESSIONS.__contains__, chosen if arguments.sessions else ()):
        import_module(f"tests.bench.{name}").main(arguments.sessions.expanduser())


main()
