"""A client of the HTTP control server, and turns for it to act on."""

import json
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path
from urllib.parse import urlsplit

from omni_protocol import events
from omni_protocol.requests.daemon import GetStatus
from omni_protocol.requests.send import Send
from tests.support.omni import PATIENCE, until

HTTP_ON = "[control]\nhttp_port = 0"
GATE_OFF = f"{HTTP_ON}\nrequire_approval_for_rerun = false"


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    body: object

    @property
    def complaint(self):
        return self.body["error"]["message"]


class Http:
    def __init__(self, omni):
        state = omni.connect().call(GetStatus())
        self.port, self.token_file = urlsplit(state.http).port, Path(state.token_file)
        self.token = self.token_file.read_text()

    def open(self, method, path, body=None, headers=None):
        """Returns the response without reading it. A header that is None is left out."""
        headers = {"Authorization": f"Bearer {self.token}", "Connection": "close"} | (headers or {})
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
        return connection.getresponse()

    def __call__(self, *request, **options):
        with closing(self.open(*request, **options)) as response:
            assert response.headers["Content-Type"] == "application/json"
            return Reply(response.status, response.headers, json.load(response))

    def rerun(self, session, message=0, text="edited", **options):
        body = {"messageId": message, "editedText": text}
        return self("POST", f"/session/{session}/rerun-from-message", body, **options)

    def ask(self, *rerun, **options):
        """Asks for a rerun, and returns the id under which it waits for approval."""
        reply = self.rerun(*rerun, **options)
        assert (reply.status, reply.body.get("status")) == (202, "pending"), reply
        return reply.body["approvalId"]

    def approval(self, approval_id):
        return self("GET", f"/approval/{approval_id}").body


def converse(omni, *texts, session=None, **fields):
    """Sends each text, to a new session unless one is given, and returns the session's id."""
    daemon = omni.connect()
    for text in texts:
        request = Send(text=text, session=session, new=session is None, follow=True, **fields)
        session = daemon.call(request).session.id
        outcome = until(daemon, events.TurnEnded).outcome
        assert outcome.status == "idle", outcome
    return session


def hang(omni):
    """Starts a turn that lasts until `model.release()`. Returns its follower and its session."""
    daemon = omni.connect()
    session = daemon.call(Send(text="HANG", new=True, follow=True)).session.id
    until(daemon, events.Delta, lambda delta: "w2" in delta.text)
    return daemon, session


def serve_http(omni, tables=HTTP_ON, top=""):
    omni.configure(top, tables)
    return Http(omni)
