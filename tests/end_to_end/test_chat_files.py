"""A conversation is kept in a JSON file, with `-F`."""

import json


def test_what_the_turn_of_a_chat_file_deleted_can_be_taken_back(omni, repo):
    repo.write({"notes.txt": "mine"})
    chat_file = omni.sealed.root / "chat.json"
    sent = omni.json("send", "-F", chat_file, "--permissions", "all", "RUN rm notes.txt")
    omni("undo", sent["session"], "--files", "--yes")
    assert (omni.project / "notes.txt").read_text() == "mine"


def test_editing_a_history_needs_a_chat_file_that_exists(omni):
    path = omni.project / "chat.json"
    assert "none was given" in omni.fails("-b", status=2)
    assert "There is no file" in omni.fails("-F", path, "-b")


def test_a_turn_creates_the_chat_file(omni):
    path = omni.project / "chat.json"
    assert omni("-F", path, "-m", "hello") == "echo: hello"
    assert [message["content"] for message in json.loads(path.read_text())] == [
        "hello",
        "echo: hello",
    ]


def test_a_file_that_changed_during_the_turn_is_not_overwritten(omni, model):
    path = omni.project / "chat.json"
    omni("-F", path, "-m", "hello")
    sender = omni.start("-F", path, "-m", "HANG")
    sender.stdout.read(9)
    path.write_text("[]")
    model.release()
    assert sender.wait() == 1
    assert path.read_text() == "[]"
    (kept,) = omni.json("ls")
    assert kept["id"] in sender.stderr.read()
    assert omni.texts(kept["id"])[-1].endswith("released")
