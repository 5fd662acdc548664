"""`omni inbox`, `omni approve` and `omni deny`."""

from inline_snapshot import snapshot

from tests.support.output import output_of


def test_a_permission_with_no_terminal_waits_in_the_inbox(omni):
    assert "omni approve" in omni.fails("send", "-e", "claude", "RUN touch made", status=3)
    assert omni.json("wait", status=3)["status"] == "waiting"
    assert output_of(omni, "inbox") == snapshot("""\
asking1  permission in session1  Bash: touch made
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


def test_an_empty_inbox_says_so(example):
    assert output_of(example, "inbox") == snapshot("""\
--- stderr
Nothing waits for you.
""")
