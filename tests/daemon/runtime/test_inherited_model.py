import pytest

from omni_daemon.runtime.settings import resolve
from omni_daemon.store.sessions import StoredSession
from omni_daemon.system.config import Config
from omni_protocol.settings import Settings
from omni_protocol.views import Session


@pytest.mark.parametrize(
    ("old", "model", "new", "is_kept"),
    [
        ("pi", "anthropic/claude-sonnet-4-5", "codex", False),
        ("pi", "anthropic/claude-sonnet-4-5", "claude", False),
        ("opencode", "openai/gpt-5.5", "codex", False),
        ("chat", "qwen3:8b", "codex", False),
        ("gemini", "flash", "codex", False),
        ("chat", "gpt-5.5", "codex", True),
        ("chat", "claude-sonnet-4-5", "claude", True),
        ("pi", "anthropic/claude-sonnet-4-5", "opencode", True),
        ("codex", "qwen3:8b", "codex", True),
        ("claude", "anthropic/claude-sonnet-4.5", "claude", True),
    ],
)
def test_a_model_moves_only_to_an_engine_that_has_that_name_for_it(old, model, new, is_kept):
    session = Session(id="s", engine=old, model=model, thinking=None, permissions="all", cwd="/")
    base = StoredSession(session=session, family=0, system=None)
    moved = resolve(Config(), {}, Settings(engine=new), base, "/")
    assert moved.session.model == (model if is_kept else None)
    assert bool(moved.notices) != is_kept
