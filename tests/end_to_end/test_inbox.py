"""`omni inbox`, `omni approve` and `omni deny`."""


def test_a_permission_with_no_terminal_waits_in_the_inbox(omni):
    assert "omni approve" in omni.fails("send", "-e", "claude", "RUN touch made", status=3)
    assert omni.json("wait", status=3)["status"] == "waiting"
    (item,) = omni.json("inbox")
    omni("deny", item["id"], "--reason", "not that file")
    assert "not that file" in omni("wait")
    assert "answered already" in omni.fails("approve", item["id"])

    omni.run("send", "RUN touch made", status=3)
    omni("approve", omni.json("inbox")[0]["id"])
    omni("wait")
    assert (omni.project / "made").exists()
