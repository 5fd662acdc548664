"""Writes the store of this release. Once released, its files never change."""

import json
import re
from contextlib import closing

import apsw

from omni_daemon.mock_model.network import leave_network
from omni_daemon.store import schema
from tests.stores import FOLDER, contents
from tests.support.control import serve_http
from tests.support.engines import seal
from tests.support.model import ControlledModel
from tests.support.omni import Omni
from tests.support.repository import Repository
from tests.support.transcripts import ClaudeFile


def fill(omni):
    """Puts something in every table that outlasts a turn."""
    Repository(omni.project, omni.sealed.home).init({"a.txt": "one\n"})
    (picture := omni.sealed.root / "dot.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    omni("send", "--name", "chat", "-a", picture, "one 数据")
    for text in ("two", "/clear", "three", "a password: swordfish"):
        omni("send", text)
    omni("redact", "--yes", stdin="swordfish")
    omni("edit-history", "--plan", "-", stdin="trim 0\npick 1-5")
    omni("send", "undone")
    omni("undo")
    omni("ask", "an aside")
    omni.fails("rerun", "chat", "2", "FAIL 400", "--name", "fork")
    omni("draft", "--set", "unsent")
    omni("pause", "fork")
    omni("send", "--no-wait", "queued")

    omni("new", "--name", "codex", "-e", "codex", "--permissions", "all")
    omni("send", "THINK RUN echo two > a.txt ;; RUN true")
    file = ClaudeFile(omni.env, omni.project, "old", "reply")
    file.compact("A summary.")
    file.chat("newer", "reply")
    omni("import", file.path, "--name", "imported")
    omni("archive", "imported")
    serve_http(omni).ask("chat", 0, "waits for approval")


def main():
    name = FOLDER / f"format-{len(schema.MIGRATIONS)}"
    leave_network()
    with (
        ControlledModel() as model,
        seal(model.url) as sealed,
        closing(Omni(sealed, model)) as omni,
    ):
        fill(omni)
        omni("daemon", "stop")
        found = json.dumps(contents(omni.connect()), indent=1, ensure_ascii=False)
        omni("backup", copy := sealed.root / "copy.db")
        apsw.Connection(str(copy)).execute("VACUUM INTO ?", (str(small := sealed.root / "small"),))
        # The replacement has the same length, so that the store stays valid.
        root = re.compile(re.escape(bytes(sealed.root)).replace(b"/", b"[/-]"))
        neutral = b"/example".ljust(len(bytes(sealed.root)), b"_")
        for suffix, data in (".db", small.read_bytes()), (".json", f"{found}\n".encode()):
            name.with_suffix(suffix).write_bytes(root.sub(neutral, data))


main()
