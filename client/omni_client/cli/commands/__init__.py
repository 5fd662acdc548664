"""One module for each command: `edit-history` is edit_history.py, `import` is import_.py.

A module has `GROUP`, its heading in the help, and `run`, whose docstring is its help and whose
annotated parameters are its options (parameters.py). `run` may return an exit status.
None of them imports typer.
"""

import keyword
import os
from importlib import import_module
from types import ModuleType

TALK = "Talk"
HISTORY = "Change history"
READ = "Look"
SESSIONS = "Manage sessions"
EXCHANGE = "Bring in and hand back"
SET_UP = "Set up"


def names() -> list[str]:
    files = (file for file in os.listdir(__path__[0]) if file.endswith(".py") and file[0] != "_")
    return sorted(file[:-3].rstrip("_").replace("_", "-") for file in files)


def find(name: str) -> ModuleType | None:
    if name not in names():
        return None
    module = f"{name}_" if keyword.iskeyword(name) else name.replace("-", "_")
    return import_module(f"{__name__}.{module}")
