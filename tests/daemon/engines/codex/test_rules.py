"""Which commands a rule for "always" covers."""

import shlex

import pytest

from omni_daemon.engines.codex.rules import rules_for

RULE = "Commands that start with npm test"


def rules(script, proposed=("other",), shell="/bin/bash"):
    return rules_for(shlex.join([shell, "-lc", script]), proposed, [RULE, "Edit: it's.txt"])


@pytest.mark.parametrize(
    "script", ["npm test", "npm test -- -x", "npm 'test' \"a; b\"", "npm test a &&\n npm test b"]
)
def test_a_rule_covers_commands_that_start_with_its_words(script):
    assert rules(script) == (RULE,)


@pytest.mark.parametrize(
    "script",
    [
        "npm tests",
        "npm test; rm x",
        "npm test\nrm x",
        "npm test | sh",
        "npm test & rm x",
        "npm test > x",
        "npm test $(rm x)",
        'npm test "`rm x`"',
        "npm test \\'; rm x; echo \\'",
        "PATH=. npm test",
        "npm test *",
    ],
)
def test_a_rule_covers_nothing_more(script):
    assert rules(script) == ()


def test_a_shell_of_the_models_own_is_not_covered():
    assert rules("npm test", shell="./bin/bash") == ()


def test_the_proposed_rule_is_offered_for_what_is_not_yet_granted():
    assert rules("npm test && make all", ["make"]) == (RULE, "Commands that start with make")
