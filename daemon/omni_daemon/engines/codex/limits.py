"""The account's usage limits, which Codex reports after each request."""

from omni_daemon.engines.codex.records import Json
from omni_protocol.views import UsageLimit

_HOUR, _DAY = 60, 24 * 60
_PERIODS = {_DAY: "daily", 7 * _DAY: "weekly", 30 * _DAY: "monthly"}


class UsageLimits:
    def __init__(self) -> None:
        self._known: dict[tuple[str | None, str], UsageLimit] = {}

    @property
    def all(self) -> tuple[UsageLimit, ...]:
        return tuple(self._known.values())

    @property
    def resets_at(self) -> float | None:
        """When the last of the limits that are used up ends."""
        used_up = (each for each in self.all if (each.used or 0) >= 1)
        return max((each.resets_at for each in used_up if each.resets_at), default=None)

    def update(self, snapshot: Json) -> bool:
        """Returns whether anything has changed. A snapshot may leave out what has not."""
        before = self.all
        for place in ("primary", "secondary"):
            if window := snapshot.get(place):
                period = _period(window.get("windowDurationMins")) or place
                self._known[snapshot.get("limitId"), place] = UsageLimit(
                    name=" ".join(filter(None, (snapshot.get("limitName"), period))),
                    used=min(window["usedPercent"] / 100, 1),
                    resets_at=window.get("resetsAt"),
                )
        return self.all != before


def _period(minutes: int | None) -> str | None:
    if not minutes:
        return None
    if minutes in _PERIODS:
        return _PERIODS[minutes]
    if minutes > _DAY:
        return f"{round(minutes / _DAY)}-day"
    return f"{round(minutes / _HOUR)}-hour" if minutes >= _HOUR else f"{minutes}-minute"
