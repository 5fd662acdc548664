"""`omni draft`."""


def test_a_draft_is_emptied_once_it_is_edited_and_sent(omni):
    omni("new")
    omni("draft", "--set", "half typed")
    assert omni("draft", "--edit", "--send", env=omni.editor("text = 'whole'")) == "echo: whole"
    assert omni("draft") == ""
