import msgspec
import pytest

from omni_daemon.engines.acp.permissions import question, verdict
from omni_daemon.engines.acp.wire import Tool
from omni_daemon.engines.base import Launch
from omni_daemon.system.config import EngineConfig


def edit(*paths):
    content = [{"type": "diff", "path": path, "oldText": "a", "newText": "b"} for path in paths]
    return msgspec.convert({"toolCallId": "c", "kind": "edit", "content": content}, Tool)


def run(command, **more):
    return Tool(
        tool_call_id="c",
        name="sh",
        title="short title",
        kind="execute",
        raw_input={"command": command, **more},
    )


@pytest.mark.parametrize(
    ("tool", "allowed"),
    [
        (edit("src/a.py"), True),
        (edit("a.py", "../b.py"), None),
        (edit("link/b.py"), None),
        (edit(".git/hooks/pre-commit"), None),
        (edit(".claude/settings.json"), None),
        (edit(), None),
        (run("touch a"), None),
    ],
)
def test_edits_mode_settles_only_changes_to_files_in_the_directory(tmp_path, tool, allowed):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    launch = Launch(name="a", config=EngineConfig(), cwd=str(tmp_path), env={}, permissions="edits")
    assert verdict(tool, launch) is allowed


def test_a_grant_covers_one_command_or_all_edits_in_the_directory(tmp_path):
    def grant(tool):
        return question("1", tool, str(tmp_path)).grant

    assert grant(run("make", description="Builds")) == grant(run("make"))
    assert grant(edit("a.py")) == grant(edit("b.py"))
    others = [run("make"), run("make; rm a"), run("make", dir_path="/"), edit("a"), edit("../a")]
    assert len(set(map(grant, others))) == len(others)


def test_a_question_shows_everything_in_its_detail_and_one_line_in_its_summary():
    asked = question("1", run("cd a\nrm b"), "/")
    assert (asked.summary, asked.detail) == ("sh: cd a rm b", "cd a\nrm b")
    assert question("1", edit("/a"), "/").detail == "--- /a\n+++ /a\n@@ -1 +1 @@\n-a\n+b"
