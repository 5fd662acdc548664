"""`omni watch`."""

import json
import signal


def test_watch_prints_each_event_as_a_line(omni):
    session = omni("new")
    watcher = omni.start("watch", session, "--json")
    assert json.loads(watcher.stdout.readline())["state"]["id"] == session
    plain = omni.start("watch", session)
    plain.stdout.readline()
    omni("send", "FAST 3")
    heard = []
    while not heard or heard[-1]["type"] != "turn_ended":
        heard.append(json.loads(watcher.stdout.readline()))
    assert "".join(event["text"] for event in heard if event["type"] == "delta") == "w0 w1 w2 "
    assert (
        "".join(plain.stdout.readline() for _ in range(6))
        == "\n0 [user]\nFAST 3\n\n1 [assistant]\nw0 w1 w2 \n"
    )
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait() == 130
