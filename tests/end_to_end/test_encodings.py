"""Every file that a user gives omni is decoded in the same way."""

import pytest

from tests.support.transcripts import ClaudeFile

CHAT = '[{"role": "user", "content": "café"}]'


def test_an_export_in_latin_1_is_refused_with_its_name_and_line(omni):
    omni("send", "café")
    (omni.project / "saved.json").write_bytes(omni("export").encode("latin-1"))
    said = omni.fails("import", "saved.json")
    assert "saved.json, line 2: the text is not UTF-8" in said and "convert it" in said


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CHAT, ["import", "given"]),
        (CHAT, ["send", "-F", "given", "hello"]),
        ("café", ["send", "-a", "given", "hello"]),
        ("# café\npick 0\n", ["edit-history", "--plan", "given"]),
    ],
    ids=["import", "chat file", "attachment", "plan"],
)
def test_a_file_may_be_utf_16_and_not_latin_1(omni, text, words):
    omni("send", "first")
    (omni.project / "given").write_bytes(text.encode("latin-1"))
    assert "given, line 1: the text is not UTF-8" in omni.run(*words, status=None).stderr
    (omni.project / "given").write_bytes(text.encode("utf-16"))
    omni(*words)


def test_the_configuration_may_be_utf_16_and_not_latin_1(omni):
    config = omni.home / "config.toml"
    text = f"# café\n{config.read_text()}"
    config.write_bytes(text.encode("utf-16"))
    assert omni("send", "hello") == "echo: hello"
    config.write_bytes(text.encode("latin-1"))
    assert "config.toml, line 1: the text is not UTF-8" in omni.run("new", status=None).stderr


def test_an_engines_damaged_file_is_imported_with_a_warning(omni):
    file = ClaudeFile(omni.env, omni.project, "cafe", "reply")
    file.path.write_bytes(file.path.read_bytes().replace(b'"cafe"', b'"caf\xe9"'))
    assert f"{file.path.name} has bytes that are not UTF-8" in omni.run("import", file.path).stderr
    assert omni.texts() == ["caf\ufffd", "reply"]
