"""A session from the user's own Claude Code goes on with the requests that it had."""

import shutil
import subprocess

import pytest

from tests.support.claude import CLAUDE, wire, write_files


@pytest.fixture
def native(omni, model, sealed):
    """The last request of a session whose system prompt and tools are not those under omni."""
    write_files(sealed.project, {"CLAUDE.md": "xyzOld"})
    command = [sealed.bin / "claude", "--print", "--append-system-prompt=xyzSystem"]
    place = {"cwd": sealed.project, "env": sealed.env, "capture_output": True}
    subprocess.run(command, input=b"THINK RUN echo one", check=True, **place)
    return model.last


def messages_of(request):
    """Tools that were added later are declared too, but outside the prefix."""
    return wire(request)[1:]


@pytest.mark.slow
def test_the_prefix_stays_through_the_import_and_a_restart(omni, model, sealed, native):
    omni("import", "--last")
    previous = native
    for prompt in ("THINK two", "three"):
        omni("send", prompt)
        omni.assert_request_is_context()
        assert messages_of(model.last)[: len(messages_of(previous))] == messages_of(previous)
        previous = model.last
        write_files(sealed.project, {"CLAUDE.md": "xyzNew"})
        omni.kill_daemon()
    assert [item.kind for item in model.last.items].count("thinking") == 2
    assert b"xyzNew" in model.last.raw and not model.refusals
    assert "xyz" not in omni("export", "--revisions")


@pytest.mark.slow
def test_instructions_that_changed_before_the_first_turn_stay_out(omni, model, sealed, native):
    omni("import", "--last")
    for text in ("xyzNew", "xyzOld"):
        write_files(sealed.project, {"CLAUDE.md": text})
        omni("send", "THINK more")
        assert b"xyzSystem" not in model.last.raw
        omni.kill_daemon()
    assert not model.refusals


@pytest.mark.slow
def test_a_file_from_elsewhere_brings_no_system_prompt(omni, model, sealed, native, tmp_path):
    omni("import", shutil.copy(next(CLAUDE.session_files(sealed.env)), tmp_path))
    omni("send", "more")
    assert b"xyzSystem" not in model.last.raw and not model.refusals
