"""Tokens and cost, turn by turn, and the size of the model's window."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.engines.claude.charges import Reply
from omni_daemon.engines.claude.records import INPUT_COUNTS, request_tokens
from omni_daemon.engines.claude.wire import ModelUsage, Output
from omni_daemon.engines.events import Used
from omni_daemon.history.charges import Charge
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
    auto_window_ahead: int | None = None
    """A smaller window, which it names as its own only once it has made a request."""
    is_auto_compact_enabled: bool = False
    categories: list[_Category] = []


def window_of(answer: object, model: str | None) -> Window | None:
    """Reads the answer to `get_context_usage`. `model` is what the engine was asked to run."""
    try:
        usage = msgspec.convert(answer, _ContextUsage)
    except msgspec.ValidationError:
        return None
    own = (each for each in usage.categories if each.kind == "used" and each.name != "Messages")
    threshold = usage.auto_compact_threshold if usage.is_auto_compact_enabled else None
    shrinkage = max(usage.max_tokens - (usage.auto_window_ahead or usage.max_tokens), 0)
    return Window(
        tokens=usage.max_tokens,
        compacts_at=threshold and threshold - shrinkage,
        reserved=round(sum(each.tokens for each in own)) or None,
        # This alias stands for one model in plan mode, and for another outside it.
        model=None if "opusplan" in (model or "") else usage.model,
    )


class Meter:
    def __init__(self) -> None:
        self._total_cost = 0.0
        self._model = ""
        self._request_tokens: int | None = None
        self._reply: dict[str, Any] = {}
        self._charges: list[Charge] = []
        """Those of the main agent since the last result."""

    def note_request(self, reply: dict[str, Any]) -> Used:
        """Reports a request at once, since an engine that dies gives no result."""
        self._model, self._reply = reply["model"], reply
        self._request_tokens = request_tokens(reply["usage"])
        self._charges.append(Charge())
        return self.note_counts({})

    def note_counts(self, usage: dict[str, Any]) -> Used:
        """Takes the counts that come with the end of a reply."""
        with suppress(msgspec.ValidationError, LookupError):
            last = self._charges[-1]
            counts = self._reply["usage"] | {key: n for key, n in usage.items() if n}
            reply = msgspec.convert(self._reply | {"usage": counts}, Reply)
            # A proxy may give an id that is not unique, and the input only at the end.
            new = reply.charge(last.time, place=last.key)
            self._charges[-1] = replace(new, key=last.key) if usage else new
        return Used(Usage(), charges=tuple(self._charges[-1:]))

    def used(self, result: Output) -> Used:
        """Returns the usage since the last result, including that of subagents and compactions."""
        models = result.model_usage_since_last_result
        total = result.total_cost_usd or self._total_cost
        cost, self._total_cost = max(total - self._total_cost, 0), total
        read = sum(map(_input_of, models.values()))
        usage = Usage(read, sum(usage.output_tokens for usage in models.values()), cost)
        windows = [u.context_window for name, u in models.items() if name.startswith(self._model)]
        size, self._request_tokens = self._request_tokens, None
        charges, self._charges = tuple(_settled(self._charges, models)), []
        return Used(usage, size, windows[0] if size and windows else None, charges)


def _input_of(usage: ModelUsage) -> int:
    return sum(getattr(usage, name) for name in INPUT_COUNTS)


def _settled(seen: list[Charge], models: dict[str, ModelUsage]) -> Iterator[Charge]:
    """Adds what each model used beside these requests, and shares its cost out by tokens."""
    # A gateway may answer under another name than the one that it was asked for.
    main = max(models, key=lambda name: _input_of(models[name]), default=None)
    names = {_without_window(name): name for name in models}
    for name, usage in models.items():
        own = [each for each in seen if names.get(each.model, main) == name]
        totals = {
            "input_tokens": _input_of(usage),
            "cached_tokens": usage.cache_read_input_tokens,
            "cache_write_tokens": usage.cache_creation_input_tokens,
            "output_tokens": usage.output_tokens,
        }
        rest: dict[str, Any] = {
            field: max(total - sum(getattr(each, field) for each in own), 0)
            for field, total in totals.items()
        }
        own.append(Charge(model=_without_window(name), rate="unknown", **rest))
        cost = None if usage.cost_basis == "unknown" else usage.cost
        tokens = sum(each.input_tokens + each.output_tokens for each in own)
        for each in own:
            share = (each.input_tokens + each.output_tokens) / (tokens or 1)
            yield each if cost is None else replace(each, cost=cost * share)


def _without_window(model: str) -> str:
    return model.removesuffix("[1m]")
