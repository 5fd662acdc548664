"""Completion in the shell."""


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
