"""Slimming, shown on the requests that the real engines send."""

import json
from pathlib import Path

import pytest

from omni_daemon.engines.registry import adapter_for
from omni_daemon.history.masks import ref_of
from omni_protocol.requests.fork import Fork
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.set import Set
from omni_protocol.requests.undo import Undo
from omni_protocol.settings import Settings
from tests.support import hooks, opencode
from tests.support.claude import tool
from tests.support.editor import Editor
from tests.support.live import put
from tests.support.pi import needs_pi
from tests.support.talk import Talk
from tests.support.terminal import ENTER

SLOW = pytest.mark.slow
LINES = "".join(f"line {number} of the notes\n" for number in range(40))
REMARK = " ".join(map(str, range(100)))
UNMASK = {
    "claude": "TOOL mcp__omni-slim__unmask {}",
    "codex": "TOOL exec text(JSON.stringify(await tools.mcp__omni_slim__unmask({})))",
    "gemini": "TOOL mcp_omni-slim_unmask {}",
    "opencode": "TOOL omni-slim_unmask {}",
    "pi": "TOOL omni_unmask {}",
}


def push_back(talk):
    """Has so many more calls that the earlier ones are no longer recent."""
    talk.say(" ;; ".join(f"TOOL nothing_{number}" for number in range(10)) + " THEN done")


def unmask(talk, engine, message):
    asking = UNMASK[engine].format(json.dumps({"ref": ref_of(message.id)}))
    return talk.say(asking).reply


def set_mode(talk, mode):
    talk.daemon.call(Set(session=talk.id, settings=Settings(permissions=mode)))


def with_old_work(omni, engine):
    """Returns the conversation, and its masked call and output."""
    omni.configure(chat="context_tokens = 1000000")
    opencode.configure(omni.sealed, scripted={"reasoning": True})
    (omni.project / "notes").write_text(f"{LINES}the needle\n")
    talk = Talk(omni, engine, permissions="all")
    talk.say(f"THINK RUN cat notes # {REMARK} THEN RUN tr a-z A-Z < notes THEN done")
    push_back(talk)
    return talk, *talk.shown().messages[1:3]


@pytest.mark.parametrize(
    "engine",
    [
        "claude",
        pytest.param("codex", marks=SLOW),
        pytest.param("gemini", marks=SLOW),
        pytest.param("opencode", marks=SLOW),
        pytest.param("pi", marks=[SLOW, needs_pi]),
    ],
)
def test_the_model_gets_masks_and_unmasks_without_asking_in_every_mode(omni, engine):
    talk, call, output = with_old_work(omni, engine)
    assert talk.heard("the needle", "unmask") == ["the needle"]
    assert talk.edit("slim").summary == "masked 2 tool outputs and 2 tool inputs"
    set_mode(talk, "ask")
    talk.say("THINK again")
    assert talk.heard("the needle", ref_of(call.id), "unmask") == [ref_of(call.id), "unmask"]
    folded = talk.shown().messages[3]
    assert talk.heard("THE NEEDLE", ref_of(folded.id)) == [ref_of(folded.id)]
    assert folded.id not in [message.id for message in talk.context()]
    assert "THE NEEDLE" in unmask(talk, engine, folded)
    assert "the needle" in unmask(talk, engine, output)
    assert not omni.model.refusals
    for mode in sorted({"read-only", "plan"}.intersection(adapter_for(engine).permission_modes)):
        set_mode(talk, mode)
        assert REMARK in unmask(talk, engine, call)
    assert all(item.kind == "plan" for item in talk.asked)


@pytest.mark.slow
def test_claude_reads_a_masked_file_again_and_a_fork_unmasks_what_it_inherited(omni):
    notes, talk = omni.project / "notes", Talk(omni, "claude", permissions="edits")
    notes.write_text(f"{LINES}the needle\n")
    read = tool("Read", file_path=str(notes))
    edit = tool("Edit", file_path=str(notes), old_string="needle", new_string="pin")
    talk.say(f"THINK {read} THEN done")
    push_back(talk)
    talk.edit("slim")
    source, talk.id = talk.id, talk.daemon.call(Fork(session=talk.id, message="-1")).session.id
    talk.daemon.call(Remove(session=source))
    assert "the needle" in unmask(talk, "claude", talk.shown().messages[2])
    assert talk.say(f"{edit} ;; WRITE {notes} new").reply.count("Read it") == 2
    assert "the needle" in talk.say(read).reply
    talk.say(f"{edit} THEN WRITE {notes} new")
    assert notes.read_text().strip() == "new" and not (talk.asked or omni.model.refusals)


@SLOW
def test_a_running_claude_reads_a_file_again_after_a_second_slim(omni):
    talk, _, _ = with_old_work(omni, "claude")
    talk.edit("slim")
    notes = omni.project / "notes"
    read = tool("Read", file_path=str(notes))
    talk.say(f"{read} THEN done")
    push_back(talk)
    talk.edit("slim")
    assert "Read it" in talk.say(f"WRITE {notes} new").reply
    assert "the needle" in talk.say(read).reply


@SLOW
def test_claude_still_has_what_its_start_hook_says_after_each_slim(omni):
    hooks.install(omni.sealed, "claude", {"SessionStart": hooks.adding("SessionStart")})
    talk = Talk(omni, "claude", permissions="all")
    talk.say("hello")
    for _ in range(3):
        talk.say("RUN seq 5000 THEN RUN true THEN done")
        assert talk.edit("slim").changed
        talk.say("more")
        assert omni.model.last.raw.count(b"xyzSessionStart") == 1


def long_turn(omni, *first_steps):
    """Its last step but one turns automatic slims on, so that none can come earlier."""
    outputs = [f"THINK RUN seq {number}000 {number + 4}000" for number in range(1, 4)]
    config = omni.home / "config.toml"
    turn_on = f"""RUN sleep 0.3; sed -i '1i slim = "auto"' {config}"""
    return " THEN ".join([*first_steps, *outputs, turn_on, "not paused"])


def test_claude_is_slimmed_inside_a_long_turn_and_makes_no_request_in_vain(omni):
    hooks.install(omni.sealed, "claude", {"Stop": "echo stopped >> stops"})
    talk = Talk(omni, "claude", permissions="all")
    assert talk.say(long_turn(omni)).reply == "echo: Continue from where you stopped."
    assert talk.heard("then Bash seq 2000", "2345\\n", "paused this") == ["then Bash seq 2000"]
    assert len(omni.model.requests) == 5 and not omni.model.refusals
    assert (omni.project / "stops").read_text() == "stopped\n"


@SLOW
@pytest.mark.parametrize(
    ("steps", "commands"),
    [
        (["RUN mkdir below; cd below"], {}),
        (["JOB sleep 777"], {}),
        (["TOOL mcp__browser__open"], {}),
        ([], {"UserPromptSubmit": hooks.adding("UserPromptSubmit")}),
        ([], {"PostToolBatch": "true"}),
    ],
)
def test_claude_is_not_paused_if_the_turn_would_lose_something(omni, steps, commands):
    hooks.install(omni.sealed, "claude", commands)
    talk = Talk(omni, "claude", permissions="all")
    assert talk.say(long_turn(omni, *steps)).reply == "echo: not paused"


def test_a_long_turn_keeps_the_model_that_its_command_names(omni):
    model = "claude-sonnet-4-6"
    put(omni.sealed.home, ".claude/commands/go.md", f"---\nmodel: {model}\n---\n$ARGUMENTS")
    talk = Talk(omni, "claude", permissions="all")
    talk.say(f"/go {long_turn(omni).replace('THINK ', '')}")
    assert json.loads(omni.model.last.raw)["model"] == model


@SLOW
def test_claude_is_not_paused_after_it_has_called_a_skill(omni):
    skill = f"---\ndescription: Goes\n---\n{long_turn(omni)}"
    put(omni.sealed.home, ".claude/skills/go/SKILL.md", skill)
    talk = Talk(omni, "claude", permissions="all")
    assert talk.say(tool("Skill", skill="go")).reply == "echo: not paused"


def test_the_command_on_a_chat_server_and_a_chat_file(omni):
    messages, file, talk = chat_history(omni)
    assert "masked 2 [tool]" in omni("edit-history", talk.id, "--slim", "--dry-run")
    assert omni("edit-history", talk.id, "--slim").startswith("Masked 2 tool outputs and 2 tool in")
    talk.say("more")
    assert talk.heard("end 1.", "end 2.", "masked by omni", "unmask") == [
        "end 2.",
        "masked by omni",
    ]
    for _ in range(2):
        talk.daemon.call(Undo(session=talk.id))
    talk.say("more")
    assert talk.heard("end 1.", "masked by omni") == ["end 1."]

    backup = omni.json("edit-history", "-F", file, "--slim")["backup"]
    slimmed = json.loads(file.read_text())
    assert slimmed[2]["content"] == "[masked by omni: run output, 41 lines]"
    assert slimmed[5:] == messages[5:] and json.loads(Path(backup).read_text()) == messages


def test_the_chat_suggests_a_slim_and_an_editor_makes_one(omni, terminal):
    talk = chat_history(omni, LINES * 20)[2]
    chat = terminal("attach", talk.id)
    chat.see("? for help")
    chat.type("USAGE 90000", ENTER)
    chat.see(":slim would save about")
    chat.type(":slim", ENTER)
    chat.see("masked 11 tool outputs")
    talk.daemon.call(Undo(session=talk.id))
    editor = Editor(omni)
    editor.load(talk.id)
    assert "The context went from about" in editor.prompt("/omni-slim")
    assert "nothing to slim" in editor.prompt("/omni-slim")


def chat_history(omni, output=LINES):
    """Returns twelve calls as messages, as a chat file and as a session."""
    messages = [{"role": "user", "content": "go"}]
    for number in range(12):
        function = {"name": "run", "arguments": json.dumps({"script": f"{number} {LINES}"[:300]})}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages += (
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": f"{output}end {number}."},
        )
    messages.append({"role": "assistant", "content": "ok"})
    (file := omni.project / "chat.json").write_text(json.dumps(messages))
    omni.configure(chat="context_tokens = 1000000")
    talk = Talk(omni, "chat")
    talk.id = omni.json("import", file)[0]["session"]
    return messages, file, talk
