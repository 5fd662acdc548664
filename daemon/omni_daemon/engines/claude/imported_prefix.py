"""Going on from an imported session with the requests that it had, so that its cache still hits.

A session from the user's own Claude Code is stored with its system prompt and instructions. They
are sent again unless an instruction file has changed by the first turn in omni. That turn settles
it for good, since its own reasoning is bound to the outcome.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.claude.records import KIND, held
from omni_daemon.engines.claude.state import State, state_after, state_of
from omni_daemon.engines.common import unmask
from omni_daemon.history.instructions import has_system_prompt, without_instructions
from omni_protocol.messages import Message


def length(context: Sequence[Message]) -> int:
    """Returns how many messages come before the first reply in omni, or 0 with no such prefix."""
    if not has_system_prompt(context):
        return 0
    state = State()
    for place, message in enumerate(context):
        was_native, state = state.is_native, state_after(state, message)
        if was_native and not state.is_native:
            return place
    return len(context) if state.is_native else 0


def kept_or_left_out(context: Sequence[Message]) -> Sequence[Message]:
    """It reads the instruction files, if no turn has settled the matter yet."""
    if not (end := length(context)):
        return context
    if end < len(context):
        is_kept = state_of(context[: end + 1]).keeps_imported_prefix
    else:
        is_kept = all(_is_unchanged(*file) for file in _instruction_files(context))
    if is_kept:
        return context
    bare = (each for each in map(without_instructions, context[:end]) if isinstance(each, Message))
    return [*bare, *context[end:]]


def is_pinned(context: Sequence[Message], launch: Launch) -> bool:
    """Whether to run with the history's system prompt, which would outrank the session's."""
    has_own = launch.system or launch.permissions == "read-only" or not launch.tools
    has_own = has_own or unmask.is_offered(launch)  # The history's prompt lists its tools.
    return not has_own and has_system_prompt(each for each in context if each.engine == KIND)


def _instruction_files(context: Sequence[Message]) -> Iterator[tuple[Path, str, float]]:
    """Yields each one's path, what the model got of it, and when."""
    for message in context:
        for line in filter(None, (held(part, "line") for part in message.parts)):
            match line.get("attachment"):
                case {"type": "instructions", "files": list(files)}:
                    pass
                case {"type": "nested_memory", "content": file}:
                    files = [file]
                case _:
                    files = []
            for file in (each for each in files if isinstance(each, dict)):
                yield Path(str(file.get("path"))), str(file.get("content")), message.time


def _is_unchanged(path: Path, text: str, time: float) -> bool:
    """The text alone cannot tell, since Claude Code leaves out comments and front matter."""
    try:
        return path.is_file() and (
            path.stat().st_mtime <= time or path.read_text("utf-8").strip() == text.strip()
        )
    except (OSError, ValueError):
        return False
