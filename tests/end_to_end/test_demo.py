"""`omni demo`."""

import pytest


@pytest.mark.slow
def test_the_demo_needs_no_engine_and_leaves_nothing_behind(omni):
    scratch = omni.sealed.root / "scratch"
    scratch.mkdir()
    tour = omni("demo", env={"PATH": "/nonexistent", "TMPDIR": str(scratch)})
    assert "scripted engine" in tour and "Needs you / Stopped" in tour
    assert '"The password is swordfish."; "We will use Postgres."' in tour
    assert (
        'prompts: "We will use SQLite."; "Count to a thousand."; "What was the password?"' in tour
    )
    assert not list(scratch.iterdir())
    assert not (omni.home / "omni.db").exists()
