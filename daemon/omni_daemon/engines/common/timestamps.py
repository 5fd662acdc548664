"""ISO 8601 times, as engines write them in their session files."""

from datetime import UTC, datetime


def parse_time(timestamp: str | None, fallback: float) -> float:
    try:
        return datetime.fromisoformat(timestamp or "").timestamp()
    except ValueError:
        return fallback


def format_time(seconds: float) -> str:
    """Formats a time as JavaScript's `toISOString` does."""
    text = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")
