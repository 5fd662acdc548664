"""Diffs, plans, questions, live work and races, as an editor gets them."""

import json
import re

import pytest

from omni_protocol.requests.ls import GetSession
from tests.support.claude import tool, write_files
from tests.support.editor import Editor
from tests.support.repository import Repository

WAIT = "echo so far; until [ -e go ]; do sleep 0.05; done"
PARTS = {
    "question": "Which parts?",
    "header": "Scope",
    "options": [{"label": label, "description": f"about {label}"} for label in "ABC"],
    "multiSelect": True,
}


@pytest.fixture
def repo(omni):
    return Repository(omni.project, omni.sealed.home).init({"a.txt": "one\ntwo\n"})


def opened(omni, *options, **more):
    editor = Editor(omni, *options, **more)
    editor.new()
    return editor


def names(asked):
    return [option["name"] for option in asked["params"]["options"]]


def contents(updates, kind):
    return [c for update in updates for c in update.get("content", []) if c["type"] == kind]


def rows_text(editor):
    shown = contents(editor.of_kind("tool_call_update"), "content")
    return "".join(each["content"]["text"] for each in shown)


def diffs(updates):
    return [(d["path"], d["oldText"], d["newText"]) for d in contents(updates, "diff")]


def modes(editor):
    return [update["currentModeId"] for update in editor.of_kind("current_mode_update")]


@pytest.mark.slow
def test_claude_asks_plans_and_edits(omni, model, repo):
    editor, path = opened(omni, "-e", "claude", "--permissions", "plan"), f"{omni.project}/a.txt"
    offered = editor.opened["modes"]
    assert offered["currentModeId"] == "plan"
    assert "auto" in [mode["id"] for mode in offered["availableModes"]]
    steps = [
        tool("AskUserQuestion", questions=[PARTS]),
        "TOOL ExitPlanMode",
        tool("Read", file_path=path),
        tool("Edit", file_path=path, old_string="two", new_string="three"),
    ]
    turn = editor.start(" THEN ".join(steps))
    asked = editor.asked()
    assert "B: about B" in asked["params"]["toolCall"]["content"][0]["content"]["text"]
    editor.choose(asked, "option-1")
    editor.choose(editor.asked(), "option-3")
    asked = editor.asked()
    assert names(asked) == ["☑ A", "☐ B", "☑ C", "Done", "Deny"]
    editor.choose(asked, "done")

    asked = editor.asked()
    assert '"A, C"' in model.last.items[-1].content
    assert asked["params"]["toolCall"]["kind"] == "switch_mode"
    editor.choose(asked, "allow")

    asked = editor.asked()
    assert modes(editor) == ["ask"]
    ((shown_path, old, new),) = diffs([asked["params"]["toolCall"]])
    assert (shown_path, old.split()[-1], new.split()[-1]) == (path, "two", "three")
    editor.choose(asked, "always")
    assert editor.stop_reason(turn) == "end_turn"
    assert (modes(editor), repo.read("a.txt")) == (["ask", "edits"], "one\nthree\n")
    assert diffs(editor.of_kind("tool_call_update")[-1:]) == [(path, old, new)]

    editor.load(editor.session)
    call = editor.of_kind("tool_call")[-1]
    assert (call["locations"], diffs([call])) == ([{"path": path}], [(path, "two", "three")])
    assert re.search(
        rf"no agent +1  one\n{editor.session} 0 +2  three", editor.prompt("/omni-blame a.txt")
    )
    selection = {"uri": f"file://{path}#L2:2", "text": "three"}
    said = editor.prompt("/omni-blame ", {"type": "resource", "resource": selection})
    assert "2  three" in said and "1  one" not in said


def test_a_shell_command_shows_its_tail_and_joins_the_history(omni, model):
    editor = opened(omni)
    turn = editor.start(f"/omni-shell {WAIT}; echo end")
    editor.until(lambda: "so far" in rows_text(editor))
    (omni.project / "go").touch()
    assert editor.stop_reason(turn) == "end_turn"
    (row,) = editor.of_kind("tool_call")
    assert (row["kind"], editor.of_kind("tool_call_update")[-1]["status"]) == (
        "execute",
        "completed",
    )
    assert not model.requests
    editor.prompt("!only text")
    assert "so far\nend" in "".join(model.last.texts[:-1])
    assert model.last.texts[-1] == "!only text"
    assert "0 [user] ! echo so far" in editor.prompt("/omni-history")
    editor.load(editor.session)
    assert editor.of_kind("tool_call")[0]["title"] == row["title"]
    assert "so far\nend" in rows_text(editor)


def test_a_load_gives_each_call_its_own_row_and_leaves_none_running(omni):
    def write(text):
        arguments = json.dumps({"file_path": "/p/a", "content": text})
        call = {
            "id": "same",
            "type": "function",
            "function": {"name": "Write", "arguments": arguments},
        }
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    result = {"role": "tool", "tool_call_id": "same", "content": "done"}
    history = [{"role": "user", "content": "go"}, write("one"), result, write("two")]
    write_files(omni.project, {"chat.json": {"messages": history}})
    omni("import", "chat.json")
    editor = Editor(omni)
    editor.load(editor.call("session/list")["sessions"][0]["sessionId"])
    calls, ends = editor.of_kind("tool_call"), editor.of_kind("tool_call_update")
    assert diffs(calls) == [("/p/a", None, "one"), ("/p/a", None, "two")]
    statuses = {end["toolCallId"]: end["status"] for end in ends}
    assert [statuses[call["toolCallId"]] for call in calls] == ["completed", "failed"]


def test_a_race_is_judged_by_its_check_and_can_be_stopped(omni, model, repo):
    editor = opened(omni)
    editor.prompt("one")
    repo.write({"fresh": ""})
    said = editor.prompt('/omni-race chat:first,chat:second --check "ls fresh" two')
    assert sorted((each.model, each.texts[:2], each.texts[-1]) for each in model.requests[1:]) == [
        (name, ["one", "echo: one"], "two") for name in ("first", "second")
    ]
    assert said.count("passed") == 2 and "wins. `/omni-apply" in said
    assert rows_text(editor).count("The check printed:\nfresh") == 2
    assert omni.connect().call(GetSession(session=editor.session)).message_count == 2

    editor.prompt("/clear")
    turn = editor.start("/omni-race chat,chat HANG")
    assert model.wait(4).texts == ["HANG"]
    editor.until(lambda: editor.of_kind("tool_call"))
    editor.cancel()
    assert editor.stop_reason(turn) == "cancelled"
    assert editor.text().count("stopped") == 2
    for words in ("", "chat --check", 'chat --check "open go'):
        assert "An example is" in editor.failure(f"/omni-race {words}")["message"]
    assert "nope" in editor.failure("/omni-race nope,chat go")["message"]


@pytest.mark.slow
def test_an_attempt_asks_in_the_editor_and_is_applied_once_the_user_agrees(omni, repo):
    editor = opened(omni)
    turn = editor.start("/omni-race claude,chat --check 'test -e made' RUN touch made")
    asked = editor.asked()
    assert re.match(r"Attempt \w+ \(claude.*touch made", asked["params"]["toolCall"]["title"])
    editor.choose(asked, "allow")
    assert editor.stop_reason(turn) == "end_turn"
    command = re.search(r"wins. `(.*?)`", editor.text())[1]
    for choice, reason in (("deny", "cancelled"), ("apply", "end_turn")):
        assert "made" not in repo.files()
        turn = editor.start(command)
        asked = editor.asked()
        assert re.search(
            "added +made", asked["params"]["toolCall"]["content"][0]["content"]["text"]
        )
        editor.choose(asked, choice)
        assert editor.stop_reason(turn) == reason
    assert "made" in repo.files()


@pytest.mark.slow
def test_claude_shows_its_to_dos_and_output_and_takes_a_steer(omni, model):
    omni.env["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"
    editor = opened(omni, "-e", "claude", "--permissions", "all")
    turn = editor.start(f"{tool('TaskCreate', subject='Sand', description='d')} THEN RUN {WAIT}")
    editor.until(lambda: "```\nso far\n" in rows_text(editor))
    (plan,) = editor.of_kind("plan")
    assert [(each["content"], each["status"]) for each in plan["entries"]] == [("Sand", "pending")]
    steer = editor.start("in blue")
    editor.sees("next step")
    (omni.project / "go").touch()
    assert [editor.stop_reason(each) for each in (turn, steer)] == ["end_turn"] * 2
    assert (len(model.requests), editor.text().endswith("echo: in blue")) == (3, True)
    assert not editor.of_kind("user_message_chunk")


@pytest.mark.slow
def test_a_background_subagent_keeps_its_row_until_it_ends(omni):
    editor = opened(omni, "-e", "claude", "--permissions", "all")
    editor.prompt(tool("Agent", description="chore", prompt=f"RUN {WAIT}", run_in_background=True))
    editor.until(lambda: len(editor.of_kind("tool_call")) == 2)
    (row,) = (each for each in editor.of_kind("tool_call") if each["title"] == "Sub-agent: chore")
    agent = re.search(r"(\w+) \[running sub-agent\] chore", editor.prompt("/omni-jobs"))[1]
    (omni.project / "go").touch()
    editor.until(lambda: f"/omni-jobs {agent}" in rows_text(editor))
    own = [u for u in editor.of_kind("tool_call_update") if u["toolCallId"] == row["toolCallId"]]
    assert own[-1]["status"] == "completed"
    assert "so far" in editor.prompt(f"/omni-jobs {agent}")


@pytest.mark.slow
def test_claude_offers_its_commands_models_rule_and_a_form(omni, model):
    command = "---\ndescription: Greets\nargument-hint: <who>\n---\nGreet $ARGUMENTS"
    write_files(omni.project, {".claude/commands/hi.md": command})
    editor = opened(omni, "-e", "claude", "--trust", capabilities={"elicitation": {"form": {}}})
    editor.until(lambda: len(editor.of_kind("available_commands_update")) == 2)
    listed = {c["name"]: c for c in editor.updates[-1]["availableCommands"]}
    assert (listed["hi"]["input"], "omni-undo" in listed) == ({"hint": "<who>"}, True)
    options = editor.of_kind("config_option_update")[-1]["configOptions"]
    models = next(each["options"] for each in options if each["id"] == "model")
    assert any(each["name"].startswith("Sonnet") and each["description"] for each in models)
    editor.prompt("/hi Ann")
    assert b"Greet Ann" in model.last.raw

    turn = editor.start("RUN npm test THEN RUN npm test -- -x")
    asked = editor.asked()
    assert "Allow for this session: Bash(npm test *)" in names(asked)
    editor.choose(asked, "always")
    assert editor.stop_reason(turn) == "end_turn"

    turn = editor.start(tool("AskUserQuestion", questions=[PARTS]))
    asked = editor.asked("elicitation/create")
    field = asked["params"]["requestedSchema"]["properties"]["answer_1"]
    assert field["items"]["anyOf"][1]["description"] == "about B"
    editor.send(id=asked["id"], result={"action": "accept", "content": {}})
    asked = editor.asked("elicitation/create")
    assert "needs an answer" in editor.text()
    content = {"answer_1": ["A", "C"], "other_1": "and the docs"}
    editor.send(id=asked["id"], result={"action": "accept", "content": content})
    assert editor.stop_reason(turn) == "end_turn"
    assert "A, C, and the docs" in model.last.items[-1].content


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["codex", "gemini", "opencode", "pi"])
def test_each_engines_write_is_a_diff(omni, engine):
    editor, path = opened(omni, "-e", engine, "--permissions", "all"), f"{omni.project}/new.txt"
    editor.prompt("WRITE new.txt hello")
    (call,) = editor.of_kind("tool_call")
    ((shown_path, old, new),) = diffs([call])
    assert (shown_path, old, new.strip()) == (path, None, "hello")
    assert (call["kind"], call["locations"]) == ("edit", [{"path": path}])


@pytest.mark.slow
def test_the_mode_that_codexs_own_settings_choose_is_the_one_shown(omni):
    config = omni.sealed.home / ".codex/config.toml"
    own = 'approval_policy = "never"\nsandbox_mode = "danger-full-access"\n'
    config.write_text(own + config.read_text())
    editor = opened(omni, "-e", "codex")
    editor.prompt("hello")
    assert modes(editor) == ["all"]
    editor.call("session/set_mode", sessionId=editor.session, modeId="ask")
    assert "your own settings for the engine make it `all`" in editor.text()
