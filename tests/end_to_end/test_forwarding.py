"""OMNI_SOCKET, through a relay that does what `ssh -L` does."""

import os
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from tests.support.control import converse


@contextmanager
def forwarded(omni, to_another_machine=False):
    """Yields the environment of a client at the near end, and all that such clients sent."""
    sent, path = bytearray(), omni.sealed.root / "forwarded.sock"
    host = b'"host":"%b"' % os.uname().nodename.encode()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as far, suppress(OSError):
                far.connect(str(omni.home / "omni.sock"))
                while data := (end := select.select([far, self.request], [], [])[0][0]).recv(65536):
                    if end is far:
                        shown = b'"host":"far"' if to_another_machine else host
                        self.request.sendall(data.replace(host, shown))
                    else:
                        sent.extend(data)
                        far.sendall(data)

    with socketserver.ThreadingUnixStreamServer(str(path), Relay) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield {"OMNI_SOCKET": str(path), "OMNI_HOME": str(omni.sealed.root / "near")}, sent
        finally:
            server.shutdown()


def test_a_client_of_a_forwarded_socket_never_starts_a_daemon(omni):
    with forwarded(omni) as (near, _):
        assert "No daemon answers behind" in omni.fails("ls", env=near)
        assert "does not work through" in omni.fails("daemon", "install", env=near, status=2)
        omni("daemon", "start")
        assert omni("send", "hello", env=near) == "echo: hello"
        assert omni.json("daemon", "status", env=near)["pid"] == omni.pid
    for command in (["ls"], ["daemon", "status"]):
        assert "Nothing listens at" in omni.fails(*command, env=near)
    assert not os.path.exists(near["OMNI_HOME"])


def test_from_another_machine_a_turn_runs_in_the_environment_that_its_session_holds(omni, model):
    omni.configure(chat='api_key_env = "CHAT_KEY"')
    omni.env["CHAT_KEY"] = "key-of-the-far-machine"
    session = converse(omni, "one")
    with forwarded(omni, to_another_machine=True) as (near, sent):
        near["CHAT_KEY"] = "key-of-the-near-machine"
        assert omni("send", session, "two", env=near) == "echo: two"
        assert omni("rerun", session, 2, "again", env=near) == "echo: again"
        assert {request.key for request in model.requests} == {"key-of-the-far-machine"}

        omni("daemon", "stop", env=near)
        omni("daemon", "start")
        assert "daemon's own machine releases it" in omni.fails("send", session, "three", env=near)
        assert "daemon's machine" in omni.fails("queue", session, "--release", env=near, status=2)
        omni("queue", session, "--release")
        assert omni("wait", session, env=near) == "echo: three"
    assert b"three" in sent
    assert b"key-of-the" not in sent
