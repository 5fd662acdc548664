import json

from omni_client import terminal

HIDDEN = "hi\U000e0041\x9b"


def test_tag_characters_are_shown():
    assert terminal.visible(HIDDEN) == "hi<U+E0041><U+009B>"


def test_json_on_a_terminal_escapes_them_and_still_parses(capsysbinary, monkeypatch):
    monkeypatch.setattr(terminal.out, "is_terminal", True)
    terminal.print_json(HIDDEN)
    printed = capsysbinary.readouterr().out
    assert printed.isascii()
    assert json.loads(printed) == HIDDEN
