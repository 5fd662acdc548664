"""The files that tool calls say they write, which an imported session knows too."""

import os
from collections.abc import Iterable

from omni_daemon.engines.tool_summaries import paths_written
from omni_protocol.messages import Message


def files_written(
    messages: Iterable[Message], cwd: str | None, others: Iterable[str] = ()
) -> list[str]:
    """Lists each file once, with the `others` last. One inside `cwd` is named from there."""
    paths = [path for message in messages for call in message.calls for path in paths_written(call)]
    paths += (os.path.normpath(os.path.join(cwd or "", path)) for path in others)
    inside = os.path.join(cwd, "") if cwd else ""
    return list(dict.fromkeys(path.removeprefix(inside) for path in paths))
