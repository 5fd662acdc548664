"""Mistakes in config.toml."""


def test_a_broken_configuration_is_named_and_needs_no_restart(omni):
    omni.configure(chat="modle = 1")
    assert "[engines.chat]" in (error := omni.fails("send", "one"))
    assert "modle" in error
    omni.configure()
    assert omni("send", "one") == "echo: one"
