import shlex

import pytest

from omni_client.cli.shorthands import spelled_out
from omni_protocol.errors import OmniError


@pytest.mark.parametrize(
    ("typed", "meant"),
    {
        "-e codex": "attach -e codex --new",
        "--model=opus": "attach --model=opus --new",
        "-c": "attach -c",
        "--continue --model opus": "attach --continue --model opus",
        "--trust": "attach --trust",
        "-r parser": "attach -s parser",
        "--resume=parser": "attach -s parser",
        "resume parser": "attach -s parser",
        "resume --last": "attach -c",
        "-p hello": "send --new -- hello",
        "-c -p 'go on'": "send -c -- 'go on'",
        "-e codex -m hello": "send -e codex -m hello",
        "-e codex 'fix the tests'": "send -e codex -- 'fix the tests'",
        "-e codex send hello": "send -e codex hello",
        "-F c.json -m opus": "send -F c.json -m opus",
        "help": "--help",
        "help send": "send --help",
        "-v": "--version",
    }.items(),
)
def test_a_line_whose_meaning_is_plain_is_spelled_out(typed, meant):
    assert spelled_out(shlex.split(typed), is_piped=False) == shlex.split(meant)


@pytest.mark.parametrize(
    ("typed", "hint"),
    {
        "'fix the tests'": "omni send 'fix the tests'",
        "fix the tests": "omni send 'fix the tests'",
        "sned hello": "Did you mean 'send'",
        "-e codex shwo": "Did you mean 'show'",
        "help sned": "Did you mean 'send'",
        "resume": "omni ls",
        "-r": "omni ls",
        "-r 0199a213-81c0-7800-8aa1-bbab2a035a53": "omni import 0199a213",
        "-m gpt-5.5": "--model gpt-5.5",
        "-c 'model=a b'": "engine's own configuration",
        "--contineu": "--continue",
        "--yolo 'fix the tests'": "--permissions all",
        "exec hello": "omni send",
    }.items(),
)
def test_any_other_line_gets_a_hint_and_is_not_sent(typed, hint):
    with pytest.raises(OmniError) as caught:
        spelled_out(shlex.split(typed), is_piped=False)
    assert hint in caught.value.problem.hint


def test_piped_text_is_sent():
    assert spelled_out(["-e", "codex"], is_piped=True) == ["send", "-e", "codex"]
