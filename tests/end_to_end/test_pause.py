"""`omni pause` and `omni unpause`."""


def test_stopped_paused_and_archived_are_three_states(omni, model):
    session = omni.json("send", "one")["session"]
    assert omni("pause") == f"{session}  Paused"
    assert omni.json("send", "two")["status"] == "paused"
    omni("send", "--no-wait", "three")
    omni("send", "--no-wait", "four")
    omni("daemon", "stop")
    omni("queue", "--drop", "1")
    omni("queue", "--edit", env=omni.editor("text = text.replace('four', '4')"))
    assert [item["text"] for item in omni.json("queue")] == ["two", "4"]
    assert len(model.requests) == 1
    omni("unpause")
    assert omni("wait") == "echo: 4"

    omni("archive")
    assert omni.json("ls") == [] and omni.json("ls", "--all")[0]["status"] == "archived"
    omni("send", session, "back")
    assert omni.json("ls")[0]["status"] == "idle"
