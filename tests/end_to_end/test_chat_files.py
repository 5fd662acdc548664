"""A conversation is kept in a JSON file, with `-F`."""

import json


def test_what_the_turn_of_a_chat_file_deleted_can_be_taken_back(omni, repo):
    repo.write({"notes.txt": "mine"})
    chat_file = omni.sealed.root / "chat.json"
    sent = omni.json("send", "-F", chat_file, "--permissions", "all", "RUN rm notes.txt")
    omni("undo", sent["session"], "--files", "--yes")
    assert (omni.project / "notes.txt").read_text() == "mine"


def test_chat_file_mistakes_are_clear_and_a_changed_file_is_not_overwritten(omni, model):
    path = omni.project / "chat.json"
    assert "none was given" in omni.fails("-b", status=2)
    assert "There is no file" in omni.fails("-F", path, "-b")
    assert omni("-F", path, "-m", "hello") == "echo: hello"
    assert [message["content"] for message in json.loads(path.read_text())] == [
        "hello",
        "echo: hello",
    ]

    sender = omni.start("-F", path, "-m", "HANG")
    sender.stdout.read(9)
    path.write_text("[]")
    model.release()
    assert sender.wait() == 1 and path.read_text() == "[]"
    (kept,) = omni.json("ls")
    assert kept["id"] in sender.stderr.read() and omni.texts(kept["id"])[-1].endswith("released")
