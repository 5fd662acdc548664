"""`omni pause` and `omni unpause`."""


def test_a_paused_session_queues_its_messages_until_it_is_unpaused(omni, model):
    session = omni.json("send", "one")["session"]
    assert omni("pause") == f"{session}  Paused"
    assert omni.json("send", "two")["status"] == "paused"
    omni("daemon", "stop")
    assert omni.status() == "paused"
    assert len(model.requests) == 1
    omni("unpause")
    assert omni("wait") == "echo: two"
