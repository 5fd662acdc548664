"""Completion in the shell."""

import pytest
from inline_snapshot import snapshot

from tests.support.output import output_of


@pytest.mark.slow
def test_the_shell_completes_commands_sessions_and_engines(omni):
    omni("new", "--name", "parser")
    omni("new", "--name", "p$(boom)")

    def completions(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        return omni(env={"_OMNI_COMPLETE": "complete_bash", **words}).split()

    assert completions("omni edit") == ["edit-history"]
    assert completions("omni show pa") == ["parser"]
    assert "p$(boom)" not in completions("omni show p")
    assert completions("omni send -e co") == ["codex"]
    assert "'rerun'" in omni.fails("rerum", status=2)


def test_a_misspelt_command_gets_a_suggestion(example):
    assert output_of(example, "rerum") == snapshot("""\
--- stderr
error: There is no command 'rerum'.
hint: Did you mean 'rerun' or 'resume' or 'retry'? `omni help` lists the commands.
--- exit 2
""")
