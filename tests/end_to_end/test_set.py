"""`omni set`."""


def test_show_does_not_name_the_model_of_the_former_engine(omni):
    omni("send", "-e", "claude", "hello")
    omni("set", "-e", "codex")
    assert omni("show").split()[2] == "codex"
