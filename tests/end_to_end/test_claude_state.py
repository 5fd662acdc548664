"""A sub-agent's transcript outlives its engine, but neither `redact` nor the last `rm`."""

import stat

import pytest

from tests.support.claude import tool
from tests.support.erasing import files_holding, fork_of

SECRET = "hunter2-xylophone"


@pytest.mark.slow
def test_a_subagents_transcript_is_private_and_is_erased(omni):
    session = omni("new", "-e", "claude", "--permissions", "all")
    omni("send", session, tool("Agent", description="d", prompt=SECRET, run_in_background=False))
    omni("send", session, "thanks")
    fork = fork_of(omni, session, 4, "another way")
    omni("rm", session, "--yes")
    kept = omni.home / "engine-subagents"
    (transcript,) = files_holding(kept, SECRET)
    assert stat.S_IMODE(kept.stat().st_mode) == 0o700
    assert "engine-subagents" not in omni("export", fork)

    omni("redact", "--yes", stdin=SECRET)
    assert "[redacted]" in transcript.read_text()
    assert files_holding(omni.sealed.root, SECRET) == []
    omni("rm", fork, "--yes")
    assert not list(kept.iterdir())
