"""The `omni` command.

Importing typer takes three times as long as all the rest, so a plain command line calls its
command directly. Help, errors and anything unusual go to typer, in cli/app.py.
"""

import gc
import os
import stat
import sys

# Imports create no garbage, and collecting during them adds about 6% to a command's time.
gc.set_threshold(100_000)

# msgspec imports typing_extensions if that is installed, which adds a sixth to a command's time.
# The protocol's types need nothing from it.
if "typing_extensions" not in sys.modules:
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]
    import msgspec  # noqa: F401

    del sys.modules["typing_extensions"]

from omni_client import terminal  # noqa: E402
from omni_client.cli import commands, parameters  # noqa: E402
from omni_protocol.errors import OmniError  # noqa: E402

_EXIT_STATUS = {"usage": 2, "needs_approval": 3}


def spelled_out(words: list[str]) -> list[str]:
    """Returns the command line with its command first. Bare `omni` is `attach`."""
    if not words:
        return ["attach"] if os.isatty(0) and os.isatty(1) else ["--help"]
    if words[0] in commands.names():
        return words
    from omni_client.cli import shorthands

    # A terminal and /dev/null are both character devices, and neither brings a message.
    is_piped = sys.stdin is not None and not stat.S_ISCHR(os.fstat(0).st_mode)
    return shorthands.spelled_out(words, is_piped)


def _run(words: list[str]) -> int:
    command = commands.find(words[0])
    words = parameters.with_rest_as_options(command.run, words) if command else words
    values = parameters.parse(command.run, words[1:]) if command else None
    if command and values is not None:
        return parameters.call(command.run, values)
    from omni_client.cli import app

    return app.run(words)


def main() -> int:
    try:
        is_completing = "_OMNI_COMPLETE" in os.environ
        status = _run(["--help"] if is_completing else spelled_out(sys.argv[1:]))
        sys.stdout.flush()
        return status
    except OmniError as error:
        terminal.report(error.problem)
        return _EXIT_STATUS.get(error.problem.kind, 1)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has all it wants. Python would complain again as it flushed at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        terminal.report(OmniError("store", f"{where}{error.strerror or error}.").problem)
        return 1
    finally:
        gc.freeze()  # This skips the collection at exit, which adds a fifth to a command's time.
