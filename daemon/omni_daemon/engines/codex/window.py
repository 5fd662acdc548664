"""How much a model takes, by Codex's catalog and the user's settings."""

from omni_daemon.engines.codex.records import Json
from omni_protocol.views import Window

# Codex does not tell how large its own prompt and tools are. This is their size with no additions.
_OWN_TOKENS = 11_000
_USUAL_PERCENT = 95
_COMPACTION_PERCENT = 90


def window_of(model: str, entry: Json, settings: Json) -> Window | None:
    """`entry` is the model's in the catalog, and is empty for a model that Codex does not know."""
    whole = settings.get("model_context_window") or entry.get("context_window")
    if not whole:
        return None
    whole = min(whole, entry.get("max_context_window") or whole)
    limit = settings.get("model_auto_compact_token_limit") or entry.get("auto_compact_token_limit")
    return Window(
        model=model,
        reserved=_OWN_TOKENS,
        tokens=whole * entry.get("effective_context_window_percent", _USUAL_PERCENT) // 100,
        compacts_at=min(limit or whole, whole * _COMPACTION_PERCENT // 100),
    )
