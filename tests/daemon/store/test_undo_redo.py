import pytest
from inline_snapshot import snapshot

from omni_daemon.store import chain, revisions
from omni_daemon.store.undo_redo import redo, restore, undo
from omni_protocol.errors import OmniError
from tests.support.messages import prompt


def say(writer, *texts):
    for text in texts:
        writer.begin_revision("turn", text, "test")
        writer.append(prompt(text))


def history(writer):
    return [each.entry.text for each in chain.entries_from(writer.db, writer.record.head, 0)]


def test_each_undo_goes_one_step_further_back(writer):
    say(writer, "a", "b", "c")
    undo(writer, "test")
    undo(writer, "test")
    assert history(writer) == ["a"]


def test_redo_brings_back_the_last_step_that_was_undone(writer):
    say(writer, "a", "b")
    undo(writer, "test")
    undo(writer, "test")
    redo(writer, "test")
    assert history(writer) == ["a"]


def test_a_new_step_leaves_nothing_to_redo(writer):
    say(writer, "a")
    undo(writer, "test")
    say(writer, "b")
    with pytest.raises(OmniError, match="nothing to redo"):
        redo(writer, "test")


def test_restore_reaches_a_revision_that_redo_cannot(writer):
    say(writer, "a")
    undo(writer, "test")
    say(writer, "b")
    restore(writer, 1, "test")
    assert history(writer) == ["a"]


def test_undo_takes_a_restore_back(writer):
    say(writer, "a", "b")
    restore(writer, 0, "test")
    undo(writer, "test")
    assert history(writer) == ["a", "b"]


def test_a_new_session_has_nothing_to_undo(writer):
    with pytest.raises(OmniError, match="nothing to undo"):
        undo(writer, "test")


def test_undo_is_refused_during_a_turn(writer):
    say(writer, "a")
    writer.record.state = "running"
    with pytest.raises(OmniError, match="A turn is running"):
        undo(writer, "test")


def test_the_log_names_what_was_undone_and_redone(db, writer):
    say(writer, "a")
    undo(writer, "test")
    redo(writer, "test")
    restore(writer, 0, "test")
    log = revisions.newest_first(db, writer.id)
    assert [f"{each.number} {each.kind}: {each.summary}" for each in log] == snapshot(
        [
            "4 restore: back to revision 0 (start: new session)",
            "3 redo: revision 1 (turn: a)",
            "2 undo: revision 1 (turn: a)",
            "1 turn: a",
            "0 start: new session",
        ]
    )
