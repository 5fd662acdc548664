import json
import shutil
from contextlib import closing

import apsw
import msgspec
import pytest

from omni_daemon.history.outline import row_of
from omni_daemon.store import chain, sessions
from omni_daemon.store.database import Database
from tests.stores import FOLDER, contents


def as_far_as(then, now):
    """Returns `now` without the fields that later releases added."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: as_far_as(then[key], now[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [as_far_as(*pair) for pair in zip(then, now, strict=True)]
    return now


def without_estimates(fields):
    """A message's size is worked out when it is read, and each release may do that better."""
    return {key: value for key, value in fields.items() if key != "tokens"}


@pytest.mark.parametrize("store", sorted(FOLDER.glob("format-*.db")), ids=lambda path: path.stem)
def test_a_released_store_opens_whole_and_goes_on(omni, model, store):
    shutil.copy(store, omni.home / "omni.db")
    assert apsw.Connection(str(omni.home / "omni.db")).pragma("integrity_check") == "ok"
    then = json.loads(store.with_suffix(".json").read_text("utf-8"), object_hook=without_estimates)
    assert as_far_as(then, contents(omni.connect())) == then

    omni("redo", "chat")
    assert omni.texts("chat")[-1] == "echo: undone"
    omni("undo", "chat")
    omni("undo", "chat")
    assert omni.texts("chat")[-1] == "echo: a password: [redacted]"
    assert len(omni.json("search", "数据")) == 3
    for session in ("chat", "codex", "imported"):
        omni("set", session, "-C", omni.project)
        assert omni("send", session, "onward") == "echo: onward"
        omni.assert_request_is_context(session)
    (file := omni.project / "new.json").write_text('[{"role": "user", "content": "swordfish"}]')
    assert omni.texts(omni("import", file)) == ["[redacted]"]


def test_a_released_stores_sizes_and_windows_are_brought_up_to_date(tmp_path):
    with closing(Database(shutil.copy(FOLDER / "format-2.db", str(tmp_path)))) as store:
        record = sessions.by_id_or_name(store.reader, "codex")
        entries = (item.entry for item in chain.entries_from(store.reader, record.head, 0))
        stored = [row.tokens for row in chain.outline(store.reader, record.head)]
        assert stored == [row_of(entry, 0).tokens for entry in entries]
    assert record.session.reported_window.tokens == record.session.window


@pytest.mark.parametrize("is_removed", [False, True], ids=["session", "fork of a removed one"])
def test_a_released_stores_imports_no_longer_send_their_instructions(omni, model, is_removed):
    shutil.copy(FOLDER / "format-1.db", omni.home / "omni.db")
    _, reply, *_ = json.loads((FOLDER / "export-1.json").read_text())["entries"]
    (instructions,) = (part for part in reply["parts"] if "HIDDEN" in json.dumps(part))
    with closing(apsw.Connection(str(omni.home / "omni.db"))) as db:
        head = "SELECT entry FROM nodes JOIN sessions ON nodes.id = head WHERE name = 'imported'"
        entry = json.loads(db.execute(f"SELECT body FROM entries WHERE id = ({head})").get)
        entry["parts"].insert(0, instructions)
        body = msgspec.json.encode(entry)
        db.execute(f"UPDATE entries SET body = ? WHERE id = ({head})", [body])
        if is_removed:
            db.execute("UPDATE origins SET session = NULL")
    omni("set", "imported", "-C", omni.project)
    omni("send", "imported", "onward")
    assert b"newer" in model.last.raw
    assert b"HIDDEN" not in model.last.raw
