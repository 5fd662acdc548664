"""Claude Code's commands, skills and models, from its answer to `initialize`."""

from collections.abc import Iterator, Sequence
from typing import Any

from omni_daemon.engines.common.permissions import one_line
from omni_protocol.views import EngineCommand, Menu, Model

Row = dict[str, Any]

# These change only what its own interface shows, or are not meant to be typed.
_OF_NO_USE = ("color", "focus", "heapdump", "workflow-launch-exec")


def menu_of(commands: Sequence[Row], models: Sequence[Row]) -> Menu:
    return Menu(
        commands=tuple(_command(row) for row in commands if _is_of_use(row)),
        models=tuple(_models(models)),
    )


def _is_of_use(row: Row) -> bool:
    return not (row["name"].startswith("__") or (row.get("builtin") and row["name"] in _OF_NO_USE))


def _command(row: Row) -> EngineCommand:
    return EngineCommand(
        name=f"/{row['name']}",
        description=one_line(row.get("description") or ""),
        argument_hint=str(row.get("argumentHint") or ""),
    )


def _models(rows: Sequence[Row]) -> Iterator[Model]:
    """Yields the aliases, and then the full name that each stands for today."""
    full_names: dict[str, Model] = {}
    for row in rows:
        description = row.get("description", "")
        yield Model(name=row["value"], title=row.get("displayName", ""), description=description)
        if name := row.get("resolvedModel"):
            full_names[name] = Model(name=name, description=description)
    aliases = {row["value"] for row in rows}
    yield from (model for name, model in full_names.items() if name not in aliases)
