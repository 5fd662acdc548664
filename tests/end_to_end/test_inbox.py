"""`omni inbox`, `omni approve` and `omni deny`."""

import json
import re

from inline_snapshot import snapshot

from tests.support.output import output_of
from tests.support.terminal import ENTER


def test_a_permission_with_no_terminal_waits_in_the_inbox(omni):
    assert "omni approve" in omni.fails("send", "-e", "claude", "RUN touch made", status=3)
    assert omni.json("wait", status=3)["status"] == "waiting"
    assert output_of(omni, "inbox") == snapshot("""\
asking1  permission in session1  Bash: touch made
Allowing it for the session allows: Bash(touch made *)
--- stderr
Answer with `omni approve ID` or `omni deny ID`.
""")
    (item,) = omni.json("inbox")
    omni("deny", item["id"], "--reason", "not that file")
    assert "not that file" in omni("wait")
    assert "answered already" in omni.fails("approve", item["id"])

    omni.run("send", "RUN touch made", status=3)
    omni("approve", omni.json("inbox")[0]["id"])
    omni("wait")
    assert (omni.project / "made").exists()


def test_a_waiting_send_asks_in_full_and_carries_out_an_edited_plan(omni, terminal):
    options = [{"label": label, "description": f"about {label}"} for label in ("A", "B", "C")]
    question = {"question": "Which?", "header": "Parts", "multiSelect": True, "options": options}
    asking = f"TOOL AskUserQuestion {json.dumps({'questions': [question]})}"
    omni("send", "-e", "claude", "--permissions", "plan", "hello")
    file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", omni.model.last.raw.decode())[0]
    prompt = f"{asking} THEN WRITE {file} Paint it red. THEN TOOL ExitPlanMode"
    editor = omni.editor("text = 'Paint it blue.'")
    send = terminal("send", "-c", prompt, env=editor)
    send.see("2. B: about B")
    send.type("1,3", ENTER)
    send.see("[e]dit it first")
    send.type("e", ENTER)
    assert send.wait() == 0
    results = [message.text for message in omni.transcript().messages if message.role == "tool"]
    assert '"A, C"' in results[0]
    assert b"Paint it blue." in omni.model.last.raw
    assert omni.transcript().session.permissions == "ask"


def test_an_empty_inbox_says_so(example):
    assert output_of(example, "inbox") == snapshot("""\
--- stderr
Nothing waits for you.
""")
