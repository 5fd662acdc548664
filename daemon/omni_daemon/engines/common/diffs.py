"""Diffs of text, for permission requests and for summaries of tool calls."""

from difflib import unified_diff

# Comparing takes quadratic time at worst.
_MOST_COMPARED_LINES = 2000


def file_diff(path: str, old: str, new: str) -> str:
    """Returns a whole unified diff, for a person who must decide whether to allow the change."""
    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    return "\n".join(unified_diff(before, after, path, path, lineterm="")) or f"{path}: same lines"


def compact_diff(old: str, new: str) -> list[str]:
    """Returns the changed lines with a little context, and "⋮" in place of hunk headers."""
    before, after = old.splitlines(), new.splitlines()
    if not before or len(before) + len(after) > _MOST_COMPARED_LINES:
        return [f"-{line}" for line in before] + [f"+{line}" for line in after]
    # The first three lines are the two file names and the first hunk's header.
    lines = list(unified_diff(before, after, lineterm="", n=2))[3:]
    return ["⋮" if line.startswith("@@") else line for line in lines]
