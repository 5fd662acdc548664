"""`omni queue`."""


def test_queued_messages_can_be_dropped_and_edited_after_a_restart(omni, model):
    omni("send", "one")
    omni("pause")
    for text in ("two", "three", "four"):
        omni("send", "--no-wait", text)
    omni("daemon", "stop")
    omni("queue", "--drop", "1")
    omni("queue", "--edit", env=omni.editor("text = text.replace('four', '4')"))
    assert [item["text"] for item in omni.json("queue")] == ["two", "4"]
    assert len(model.requests) == 1
    omni("unpause")
    assert omni("wait") == "echo: 4"
