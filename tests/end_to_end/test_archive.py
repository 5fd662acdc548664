"""`omni archive`."""


def test_an_archived_session_is_hidden_until_it_gets_a_message(omni):
    session = omni.json("send", "one")["session"]
    omni("archive")
    assert omni.json("ls") == []
    assert omni.json("ls", "--all")[0]["status"] == "archived"
    omni("send", session, "back")
    assert omni.json("ls")[0]["status"] == "idle"
