"""Tokens and cost, turn by turn."""

from typing import Any

from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.events import Used
from omni_protocol.settings import Usage

_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Meter:
    def __init__(self) -> None:
        self._total_cost = 0.0
        self._model = ""
        self._request_tokens: int | None = None

    def note_request(self, model: str, usage: dict[str, Any]) -> None:
        self._model = model
        self._request_tokens = sum(usage.get(name) or 0 for name in _INPUT_COUNTS)

    def used(self, result: Output) -> Used:
        """Returns the usage since the last result, including that of subagents and compactions."""
        models = result.model_usage_since_last_result
        total = result.total_cost_usd or self._total_cost
        cost, self._total_cost = max(total - self._total_cost, 0), total
        read = sum(getattr(usage, name) for usage in models.values() for name in _INPUT_COUNTS)
        usage = Usage(read, sum(usage.output_tokens for usage in models.values()), cost)
        windows = [u.context_window for name, u in models.items() if name.startswith(self._model)]
        size, self._request_tokens = self._request_tokens, None
        return Used(usage, size, windows[0] if size and windows else None)
