"""The account's usage limits, which Claude Code reports for a subscription and not for a key."""

from typing import Any

from omni_protocol.views import UsageLimit

_NAMES = {
    "five_hour": "5-hour",
    "seven_day": "weekly",
    "seven_day_opus": "weekly Opus",
    "seven_day_sonnet": "weekly Sonnet",
    "overage": "extra usage",
}


def limits_of(info: dict[str, Any]) -> tuple[UsageLimit, ...]:
    """Reads a `rate_limit_event`, whose own fields are about the limit that is nearest."""
    windows = dict(info.get("unifiedWindows") or {})
    if nearest := info.get("rateLimitType"):
        windows[nearest] = info | windows.get(nearest, {})
        if info.get("status") == "rejected":
            windows[nearest]["utilization"] = 1
    return tuple(
        UsageLimit(
            name=_NAMES.get(kind, kind.replace("_", " ")),
            used=None if (used := window.get("utilization")) is None else min(float(used), 1),
            resets_at=window.get("resetsAt"),
        )
        for kind, window in windows.items()
    )


def blocked_until(info: dict[str, Any]) -> float | None:
    """Returns when requests will be taken again, if they are refused now."""
    is_blocked = info.get("status") == "rejected" and not info.get("isUsingOverage")
    return info.get("resetsAt") if is_blocked else None
