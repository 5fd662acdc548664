"""Tokens and cost, turn by turn, and the size of the model's window."""

from typing import Any

import msgspec
from msgspec import Struct

from omni_daemon.engines.claude.records import INPUT_COUNTS, request_tokens
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.events import Used
from omni_protocol.settings import Usage
from omni_protocol.views import Window


class _Category(Struct):
    tokens: float
    name: str = ""
    kind: str = ""


class _ContextUsage(Struct, rename="camel", kw_only=True):
    max_tokens: int
    model: str | None = None
    auto_compact_threshold: int | None = None
    is_auto_compact_enabled: bool = False
    categories: list[_Category] = []


def window_of(answer: object, model: str | None) -> Window | None:
    """Reads the answer to `get_context_usage`. `model` is what the engine was asked to run."""
    try:
        usage = msgspec.convert(answer, _ContextUsage)
    except msgspec.ValidationError:
        return None
    own = (each for each in usage.categories if each.kind == "used" and each.name != "Messages")
    return Window(
        tokens=usage.max_tokens,
        compacts_at=usage.auto_compact_threshold if usage.is_auto_compact_enabled else None,
        reserved=round(sum(each.tokens for each in own)) or None,
        # This alias stands for one model in plan mode, and for another outside it.
        model=None if "opusplan" in (model or "") else usage.model,
    )


class Meter:
    def __init__(self) -> None:
        self._total_cost = 0.0
        self._model = ""
        self._request_tokens: int | None = None

    def note_request(self, model: str, usage: dict[str, Any]) -> None:
        self._model = model
        self._request_tokens = request_tokens(usage)

    def used(self, result: Output) -> Used:
        """Returns the usage since the last result, including that of subagents and compactions."""
        models = result.model_usage_since_last_result
        total = result.total_cost_usd or self._total_cost
        cost, self._total_cost = max(total - self._total_cost, 0), total
        read = sum(getattr(usage, name) for usage in models.values() for name in INPUT_COUNTS)
        usage = Usage(read, sum(usage.output_tokens for usage in models.values()), cost)
        windows = [u.context_window for name, u in models.items() if name.startswith(self._model)]
        size, self._request_tokens = self._request_tokens, None
        return Used(usage, size, windows[0] if size and windows else None)
