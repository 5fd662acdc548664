"""What Claude Code's adapter adds to a slim: the guard on files, and the cache's lifetime."""

from omni_daemon.engines.claude.stale_files import StaleFiles
from omni_daemon.engines.claude.state import Tracker
from omni_daemon.history.masks import with_masks
from omni_daemon.history.slim_timing import cache_seconds
from omni_protocol.messages import Message, ToolCall
from tests.support.messages import result

TEXT = "1\tone\n" * 100


def test_only_a_later_whole_text_makes_up_for_a_masked_one(tmp_path):
    def step(tool, name, output=TEXT, **given):
        (tmp_path / name).touch()
        call = ToolCall(tool + name, tool, {"file_path": str(tmp_path / name), **given})
        return [Message("assistant", (call,)), result(call.id, output)]

    names = ["edited", "unchanged", "read-again", "deleted"]
    old = [message for name in names for message in step("Read", name)]
    old += step("Write", "written", "ok", content=TEXT)
    later = step("Edit", "edited") + step("Read", "unchanged", "File unchanged since last read.")
    later += step("Read", "read-again")
    (tmp_path / "deleted").unlink()
    files = StaleFiles(str(tmp_path))
    files.loaded([*with_masks(old, {message.id for message in old}), *later])
    refused = [name for name in (*names, "written") if files.mask_refusal(name)]
    assert refused == ["edited", "unchanged", "written"]


def test_the_last_write_to_the_cache_says_how_long_it_lasts():
    tracker, history, lifetimes = Tracker(), [], []
    for minutes, hour in ((9, 0), (0, 9), (0, 0), (9, 0)):
        written = {"ephemeral_5m_input_tokens": minutes, "ephemeral_1h_input_tokens": hour}
        tracker.take_reply({"message": {"usage": {"cache_creation": written}}})
        history.append(Message("assistant", tuple(tracker.changes())))
        lifetimes.append(cache_seconds(history))
    assert lifetimes == [300, 3600, 3600, 300]
