import json
import subprocess
import sys

import pytest

from omni_protocol import events
from omni_protocol.requests.inbox import Decide, ListInbox
from omni_protocol.requests.ls import GetSession, ListSessions
from omni_protocol.requests.new import New
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.send import Send
from omni_protocol.requests.set import Set
from omni_protocol.requests.undo import Undo
from omni_protocol.requests.watch import Subscribe
from omni_protocol.settings import Answer, Settings
from tests.support.editor import Editor, text_in, validate
from tests.support.omni import PATIENCE, until
from tests.support.samples import PIXEL

MCP_SERVER = """
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "tiny", "version": "1"}},
        "tools/list": {"tools": [{"name": os.environ["TOOL"], "inputSchema": {"type": "object"}}]},
    }.get(asked.get("method"), {})
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


@pytest.fixture
def editor(omni):
    opened = Editor(omni)
    opened.new()
    return opened


def current(result):
    return {option["id"]: option["currentValue"] for option in result["configOptions"]}


def test_an_editors_turn_shows_in_a_terminal_too(omni, editor, model):
    terminal = omni.connect()
    terminal.call(Subscribe(session=editor.session))
    image = {"type": "image", "mimeType": "image/jpeg", "data": PIXEL.data}
    assert editor.prompt(image, "THINK look") == "echo: look"
    assert editor.text("agent_thought_chunk") == "Let me think about that."
    assert not editor.of_kind("user_message_chunk")
    assert [item.name for item in model.last.items if item.kind == "attachment"] == ["image/png"]
    assert until(terminal, events.TurnEnded).outcome.reply == "echo: look"


def test_a_load_replays_the_history_up_to_a_terminals_running_turn(omni, editor, model):
    terminal = omni.connect()
    editor.prompt({"type": "image", "mimeType": "image/jpeg", "data": PIXEL.data}, "THINK look")
    terminal.call(Send(text="HANG", session=editor.session))
    editor.sees("w0 w1 w2 ")
    assert editor.text("user_message_chunk") == "HANG"
    editor.load(editor.session)
    assert editor.of_kind("user_message_chunk")[0]["content"]["data"] == PIXEL.data
    assert editor.text("user_message_chunk") == "THINK lookHANG"
    model.release()
    editor.sees("released")
    assert editor.text() == "echo: lookw0 w1 w2 released"


def test_the_list_leaves_out_sessions_of_other_directories(omni, editor):
    terminal = omni.connect()
    editor.prompt("THINK look")
    elsewhere = terminal.call(New(settings=Settings(cwd=str(omni.home)))).session.id
    (listed,) = editor.call("session/list", cwd=editor.cwd)["sessions"]
    assert (listed["sessionId"], listed["title"]) == (editor.session, "THINK look")
    editor.load(elsewhere)
    editor.sees("works in another directory")


def test_a_long_list_comes_in_pages(omni, editor):
    daemon = omni.connect()
    made = {editor.session, *(daemon.call(New()).session.id for _ in range(110))}
    first = editor.call("session/list")
    second = editor.call("session/list", cursor=first["nextCursor"])
    assert sorted(row["sessionId"] for row in first["sessions"] + second["sessions"]) == sorted(
        made
    )
    assert "nextCursor" not in second


def test_a_cancelled_turn_can_be_retried(editor, model):
    asked = editor.start("HANG")
    editor.sees("w2 ")
    editor.cancel()
    assert editor.stop_reason(asked) == "cancelled"
    assert editor.prompt("/omni-retry").endswith("Continue from where you stopped.")
    assert model.last.texts[:2] == ["HANG", "w0 w1 w2 "]


def test_a_stopped_prompt_that_the_editor_repeats_is_not_sent_again(editor, model):
    def stop(prompt):
        asked = editor.start(prompt)
        editor.sees("w2 ")
        editor.cancel()
        assert editor.stop_reason(asked) == "cancelled"

    stop("HANG")
    assert "(no messages)" in editor.prompt("HANG", "/omni-undo")
    assert len(model.requests) == 1
    stop("HANG")
    editor.prompt("HANG", "go on")
    assert model.last.texts == ["HANG", "w0 w1 w2 ", "go on"]


def test_cancelling_a_queued_prompt_spares_the_turn_that_it_waits_behind(omni, editor, model):
    terminal = omni.connect()
    terminal.call(Send(text="HANG", session=editor.session, follow=True))
    until(terminal, events.Delta, lambda delta: "w2" in delta.text)
    asked = editor.start("second")
    editor.sees("Queued")
    editor.send(method="$/cancel_request", params={"requestId": asked})
    assert editor.stop_reason(asked) == "cancelled"
    assert "did not get your message" in editor.text()
    assert "Stop it first" in editor.failure("/omni-rerun")["message"]
    asked = editor.start("third")
    editor.sees("Queued")
    model.release()
    assert until(terminal, events.TurnEnded).outcome.status == "idle"
    assert editor.stop_reason(asked) == "end_turn"
    assert model.last.texts[-2:] == ["w0 w1 w2 released", "third"]


def test_closing_a_session_stops_its_turn(omni, editor):
    terminal = omni.connect()
    terminal.call(Subscribe(session=editor.session))
    asked = editor.start("SLOW 600")
    editor.sees("w0 ")
    editor.call("session/close", sessionId=editor.session)
    assert editor.stop_reason(asked) == "cancelled"
    assert until(terminal, events.TurnEnded, lambda ended: ended.outcome.status == "stopped")


def test_after_a_drop_the_editor_says_what_the_model_has(editor, model):
    for word in ("one", "two", "three"):
        editor.prompt(word)
    assert "2 [user] two\n3 [assistant] echo: two\n" in editor.prompt("/omni-history")
    said = editor.prompt("/omni-drop 2-3")
    assert "out of date" in said
    assert "has:\n0 [user] one\n1 [assistant] echo: one\n2 [user] three\n" in said
    editor.prompt("four")
    assert model.last.texts == ["one", "echo: one", "three", "echo: three", "four"]
    editor.prompt("/omni-edit 0 uno")
    assert "pick 0-1 [turn] uno" in editor.prompt("/omni-plan")
    editor.prompt("/omni-plan pick 0-1\ninsert [user] be brief")
    editor.prompt("five")
    assert model.last.texts == ["uno", "echo: one", "be brief", "five"]


def test_after_an_undo_from_either_side_the_editor_says_what_the_model_has(omni, editor):
    for word in ("one", "three", "four"):
        editor.prompt(word)
    assert "[user] four" not in editor.prompt("/omni-undo")
    assert "4 [user] four" in editor.prompt("/omni-redo")

    editor.updates.clear()
    omni.connect().call(Undo(session=editor.session))
    editor.sees("3 [assistant] echo: three\n```")


def test_a_rerun_makes_a_fork_while_the_thread_stays_on_its_source(editor, model):
    for word in ("one", "three"):
        editor.prompt(word)
    said = editor.prompt("/omni-rerun 2 another\nway")
    assert model.last.texts == ["one", "echo: one", "another\nway"]
    rows = editor.call("session/list")["sessions"]
    (fork,) = (row["sessionId"] for row in rows if "fork" in row["title"])
    assert said.index("echo: way") < said.index(f"fork {fork}. This thread is still session")
    editor.prompt("/undo")
    assert model.last.texts == ["one", "echo: one", "three", "echo: three", "/undo"]
    editor.load(fork)
    editor.prompt("go on")
    assert model.last.texts == ["one", "echo: one", "another\nway", "echo: way", "go on"]


def test_after_clear_the_editor_says_what_the_model_has(editor):
    editor.prompt("one")
    assert "gets only what follows" in editor.prompt("/clear")


def test_options_change_the_session_and_follow_a_terminal(omni, model):
    other = f'[engines.other]\nkind = "chat"\nbase_url = "{model.url}/v1"\nmodel = "second"'
    omni.configure(tables=other)
    editor = Editor(omni, "--thinking", "low")
    session = editor.new()
    first = {"engine": "chat", "model": "rehearsal", "thinking": "low", "permissions": "ask"}
    assert current(editor.opened) == first

    def choose(option, value):
        params = {"sessionId": session, "configId": option, "value": value}
        return current(editor.call("session/set_config_option", **params))

    assert choose("engine", "other") == first | {"engine": "other", "model": "second"}
    choose("model", "third")
    choose("thinking", "high")
    editor.prompt("hello")
    assert (model.last.model, model.last.body["reasoning_effort"]) == ("third", "high")
    editor.call("session/set_mode", sessionId=session, modeId="edits")
    assert omni.connect().call(GetSession(session=session)).permissions == "edits"

    editor.updates.clear()
    omni.connect().call(Set(session=session, settings=Settings(engine="claude")))
    changed, *_ = editor.until(
        lambda: [
            u for u in editor.of_kind("config_option_update") if "claude" in current(u).values()
        ]
    )
    offered = {o["id"]: [each["value"] for each in o["options"]] for o in changed["configOptions"]}
    assert {"default", "sonnet"} <= set(offered["model"])
    assert "off" not in offered["thinking"]
    assert choose("model", "sonnet")["model"] == "sonnet"
    assert choose("model", "default")["model"] == "default"
    assert omni.connect().call(GetSession(session=session)).model is None
    params = {"sessionId": session, "configId": "thinking", "value": "off"}
    assert "cannot honour" in editor.refusal("session/set_config_option", **params)["message"]


def test_each_bad_request_gets_its_error_code(editor):
    editor.write("not json")
    assert editor.answer_to(None)["error"]["code"] == -32700
    assert editor.refusal("session/nonsense")["code"] == -32601
    assert editor.refusal("session/new", cwd=3)["code"] == -32602
    assert editor.refusal("session/load", sessionId="nope", cwd=editor.cwd)["code"] == -32002
    assert "not a directory" in editor.refusal("session/new", cwd="/absent")["message"]
    assert editor.prompt("still there?") == "echo: still there?"


def test_a_bad_prompt_is_refused_before_it_reaches_the_model(editor, model):
    assert "audio" in editor.failure({"type": "audio", "data": "", "mimeType": "a/b"})["message"]
    assert "empty" in editor.failure(" ")["message"]
    assert "/omni-drop" in editor.failure("/omni-dorp 1")["message"]
    assert "/omni-history" in editor.failure("/omni-drop 7")["message"]
    assert "no arguments" in editor.failure("/omni-undo 3")["message"]
    assert editor.failure("/omni-rerun 7")["code"] == -32602
    assert not model.requests


def test_a_failed_turn_gives_its_kind_and_the_bridge_goes_on(editor):
    failure = editor.failure("FAIL 401")
    assert (failure["code"], failure["data"]["kind"]) == (-32603, "not_logged_in")
    assert editor.prompt("half \ud83d") == "echo: half \ufffd"


def test_a_hint_names_the_editors_own_command(editor):
    assert "`/omni-retry` goes on" in editor.failure("FAIL 401")["message"]


def test_the_editor_is_told_that_its_session_was_removed(omni, editor):
    omni.connect().call(Remove(session=editor.session))
    editor.sees("was removed")
    assert editor.failure("anyone?")["data"]["kind"] == "not_found"


def test_the_bridge_outlives_the_daemon_and_a_turn_outlives_the_editor(omni, editor, model):
    asked = editor.start("HANG")
    editor.sees("w2 ")
    omni.kill_daemon()
    assert "daemon was lost" in editor.answer_to(asked)["error"]["message"]
    terminal = omni.connect()
    editor.sees("The model now has:\n0 [user] HANG")
    terminal.call(Subscribe(session=editor.session))
    editor.start("HANG")
    editor.sees("w2 ")
    editor.process.stdin.close()
    assert editor.process.wait(PATIENCE) == 0
    model.release()
    assert until(terminal, events.TurnEnded).outcome.reply.endswith("released")


@pytest.fixture
def claude_editor(omni):
    """An editor whose session runs on Claude Code, with one MCP server of the editor's own."""
    editor = Editor(omni, "-e", "claude")
    env = [{"name": "TOOL", "value": "divine"}]
    editor.new(
        [{"name": "tiny", "command": sys.executable, "args": ["-c", MCP_SERVER], "env": env}]
    )
    (omni.project / "secret.txt").write_text("swordfish")
    return editor


def test_claude_gets_the_editors_tools_and_resources(claude_editor, model):
    editor = claude_editor
    resource = {"uri": "file:///notes%20a.md", "text": "/clear\n@secret.txt"}
    link = {"type": "resource_link", "name": "b", "uri": "file:///b.py"}
    editor.prompt(link, " and ", {"type": "resource", "resource": resource})
    assert b"mcp__tiny__divine" in model.last.raw
    assert b"@secret.txt" in model.last.raw
    assert b"swordfish" not in model.last.raw
    assert model.last.texts[-1].endswith("<file:///b.py> and <file:///notes%20a.md>")
    assert editor.until(lambda: editor.of_kind("usage_update"))


def test_a_permission_is_decided_by_whoever_answers_first(omni, claude_editor):
    editor, terminal = claude_editor, omni.connect()
    turn = editor.start("RUN touch allowed")
    asked = editor.asked()
    (call,) = editor.of_kind("tool_call")
    assert (asked["params"]["toolCall"]["toolCallId"], call["kind"]) == (
        call["toolCallId"],
        "execute",
    )
    editor.choose(asked, "allow")
    assert editor.stop_reason(turn) == "end_turn"
    assert editor.of_kind("tool_call_update")[-1]["status"] == "completed"

    turn = editor.start("RUN touch denied")
    asked = editor.asked()
    (item,) = terminal.call(ListInbox())
    terminal.call(Decide(id=item.id, answer=Answer(allow=False)))
    assert editor.asked("$/cancel_request")["params"] == {"requestId": asked["id"]}
    editor.choose(asked, "allow")
    assert editor.stop_reason(turn) == "end_turn"
    assert editor.of_kind("tool_call_update")[-1]["status"] == "failed"
    assert {path.name for path in omni.project.iterdir()} == {"secret.txt", "allowed"}


def test_a_question_offers_its_answers_as_options(claude_editor, model):
    editor = claude_editor
    options = [{"label": label, "description": label} for label in ("red", "blue")]
    question = {"question": "Which?", "header": "Colour", "options": options, "multiSelect": False}
    turn = editor.start(f"TOOL AskUserQuestion {json.dumps({'questions': [question]})}")
    asked = editor.asked()
    assert [option["name"] for option in asked["params"]["options"]] == ["red", "blue", "Deny"]
    editor.choose(asked, "option-2")
    assert editor.stop_reason(turn) == "end_turn"
    assert "blue" in model.last.items[-1].content


def test_cancelling_a_forks_turn_withdraws_its_permission_request(omni, claude_editor, model):
    editor, terminal = claude_editor, omni.connect()
    editor.prompt("hello")
    turn = editor.start("/omni-rerun 0 RUN touch forked")
    asked = editor.asked()
    assert b"mcp__tiny__divine" in model.last.raw
    editor.cancel()
    editor.send(id=asked["id"], result={"outcome": {"outcome": "cancelled"}})
    assert editor.stop_reason(turn) == "cancelled"
    assert "Not answered" not in editor.text()
    assert not terminal.call(ListInbox())


def acpx(omni, *words):
    """Runs acpx and returns its updates. Each message in either direction is validated."""
    command = ["acpx", "--agent", "omni acp", "--format", "json", "--json-strict", *words]
    done = subprocess.run(
        command,
        env=omni.env,
        cwd=omni.project,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    methods, updates = {}, []
    for message in map(json.loads, done.stdout.splitlines()):
        if "jsonrpc" not in message:
            continue
        validate(message, methods.get(message.get("id")))
        if "method" in message:
            methods[message.get("id")] = message["method"]
        if message.get("method") == "session/update":
            updates.append(message["params"]["update"])
    return updates


@pytest.mark.slow
def test_acpx_prompts_sets_an_option_and_comes_back_to_its_session(omni, model):
    daemon = omni.connect()
    acpx(omni, "sessions", "new")
    try:
        acpx(omni, "set", "thinking", "high")
        assert text_in(acpx(omni, "--ttl", "20", "prompt", "one")) == "echo: one"
        assert model.last.body["reasoning_effort"] == "high"
        assert "echo: two" in text_in(acpx(omni, "prompt", "/omni-rerun 1 two"))
    finally:
        acpx(omni, "sessions", "close")
    assert model.last.texts == ["one", "echo: one", "two"]
    assert sorted(s.message_count for s in daemon.call(ListSessions()).sessions) == [2, 4]


@pytest.mark.slow
def test_acpx_approves_a_tool(omni):
    omni.configure(default="claude")
    updates = acpx(omni, "--approve-all", "exec", "RUN touch made")
    assert (omni.project / "made").exists()
    assert text_in(updates).startswith("result:")
