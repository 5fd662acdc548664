"""What the chat shows and takes during a turn: steers, modes, plans, questions and live work."""

# The screens are 120 columns wide.
# ruff: noqa: E501

import json
import re
import sys
import time

import pytest
from inline_snapshot import snapshot

from omni_daemon.mock_model.home import KEY
from omni_protocol.requests.jobs import ListJobs
from omni_protocol.requests.ls import GetSession
from omni_protocol.requests.set import ListGrants
from tests.support import form_server
from tests.support.chat import Chats
from tests.support.claude import write_files
from tests.support.codex import PLAIN_TOOLS
from tests.support.live import WAIT, tool
from tests.support.omni import eventually
from tests.support.terminal import DOWN, ENTER, ESC, LEFT, SHIFT_TAB, TAB, UP, ctrl

UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"


def test_live_work_is_shown_while_a_turn_is_steered(omni, model, terminal):
    del omni.env["ANTHROPIC_API_KEY"]
    omni.env |= {"CLAUDE_CODE_OAUTH_TOKEN": KEY, "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
    headers = {"status": "allowed", "7d-utilization": 0.2, "7d-reset": int(time.time()) + 3600}
    model.headers = {f"anthropic-ratelimit-unified-{k}": str(v) for k, v in headers.items()}
    chats = Chats(omni, terminal, {"PAGER": "cat"}, engine="claude", permissions="all")
    todos = " ;; ".join(tool("TaskCreate", subject=s, description="d") for s in ("Sand", "Paint"))
    started = tool("TaskUpdate", taskId="1", status="in_progress")
    agent = tool("Agent", description="Find the brush", prompt=f"RUN {UNTIL_GO}")
    steps = (todos, f"{started} ;; JOB echo serving; sleep 600", agent, f"RUN seq 7; {UNTIL_GO}")
    chats.say(" THEN ".join(steps), "│ 7")
    chats.type("in red", ENTER, "afterwards", TAB)
    chats.see("pending (↑ takes it back): in red")
    chats.type(UP, ctrl("w"), "blue", ENTER, "more")
    assert chats.screens("○ Bash seq", "back): in blue", "❯ more", "1 call · Run") == snapshot("""\
============= 120 columns ==============
○ Bash seq 7; until [ -e go ]; do sleep 0.05; done
  │ 3
  │ 4
  │ 5
  │ 6
  │ 7
◐ Working · Esc interrupts
  ■ Sand
  □ Paint
  ◇ Find the brush  1 call · Running until [ -e go ]; do sleep 0.05; done
  & echo serving; sleep 600
  pending (↑ takes it back): in blue
  queued: afterwards
❯ more
  Enter steers the turn · Tab queues for after it
  all mode · …
============== 60 columns ==============
○ Bash seq 7; until [ -e go ]; do sleep 0.05; done
  │ 3
  │ 4
  │ 5
  │ 6
  │ 7
◐ Working · Esc interrupts
  ■ Sand
  □ Paint
  ◇ Find the brush  1 call · Running until [ -e go ]; do s…
  & echo serving; sleep 600
  pending (↑ takes it back): in blue
  queued: afterwards
❯ more
  Enter steers the turn · Tab queues for after it
  all mode · …
""")

    (omni.project / "go").touch()
    chats.type(ctrl("c"))
    chats.see("> in blue")
    chats.rest("echo: afterwards")
    steered = next(request for request in model.requests if b"in blue" in request.raw)
    assert b"afterwards" not in steered.raw and b"in red" not in model.last.raw
    assert "> in blue" in chats.wide.text.partition("● Bash seq")[2].partition("echo: ")[0]
    chats.wide.see("weekly limit 20%")

    chats.see_no("◇ Find the brush")
    (job,) = chats.daemon.call(ListJobs(session=chats.id))
    chats.type(f":jobs output {job.id}", ENTER)
    chats.wide.see("output:\n  serving")
    chats.type(":agents", ENTER)
    chats.wide.see("▸ ◆ Find the brush  1 call · completed")
    chats.type(ENTER)
    chats.wide.see(f"0 [user]\nRUN {UNTIL_GO}")


def test_plans_grants_questions_and_forms_are_answered_in_full(omni, model, terminal):
    server = {"command": sys.executable, "args": ["-IS", form_server.__file__]}
    files = {
        ".claude.json": {"mcpServers": {"shop": server}},
        ".claude/settings.json": {"permissions": {"allow": ["mcp__shop__order"]}},
    }
    write_files(omni.sealed.home, files)
    editor = omni.editor("text = text.replace('red', 'blue')")
    chats = Chats(omni, terminal, editor, engine="claude")
    chats.say("RUN npm test THEN RUN npm test -- -x", "Allow?")
    chats.type(ENTER)
    chats.wide.see("Answer with a number")
    chats.type("9", ENTER, DOWN, DOWN)
    chats.wide.see("▸ 2. a")
    assert chats.screens("? Bash") == snapshot("""\
============= 120 columns ==============
? Bash: npm test
Allow?
  1. y  Yes
▸ 2. a  Yes, and allow for this session: Bash(npm test *)
  3. n  No; a reason may follow the n
  ask mode · …
============== 60 columns ==============
? Bash: npm test
Allow?
  1. y  Yes
  2. a  Yes, and allow for this session: Bash(npm test *)
  3. n  No; a reason may follow the n
  ask mode · …
""")
    chats.type(ENTER)
    chats.rest("result: ")
    assert chats.daemon.call(ListGrants(session=chats.id)) == ["Bash(npm test *)"]
    chats.type("/permissions", ENTER, "revoke", ENTER)
    chats.wide.see("Allowed for this session: Bash(npm test *)")
    eventually(lambda: not chats.daemon.call(ListGrants(session=chats.id)))

    about = {
        "Parser": "The grammar, its tests and everything else that reads the source",
        "Docs": "The manual",
        "CLI": "Flags and help",
    }
    options = [{"label": label, "description": text} for label, text in about.items()]
    question = {"question": "Which?", "header": "Scope", "multiSelect": True, "options": options}
    chats.say(f"{tool('AskUserQuestion', questions=[question])} THEN TOOL mcp__shop__order")
    chats.see("Space marks")
    chats.type(" ", DOWN, " ", DOWN, " ", UP, " ")
    chats.wide.see("▸ 2. [ ] Docs\n         The manual\n  3. [x]")
    assert chats.screens("? The agent asks") == snapshot("""\
============= 120 columns ==============
? The agent asks
Scope: Which?
Space marks, Enter answers > 1 3
  1. [x] Parser
         The grammar, its tests and everything else that reads the source
▸ 2. [ ] Docs
         The manual
  3. [x] CLI
         Flags and help
  -  Decline to answer
  ask mode · …
============== 60 columns ==============
? The agent asks
Scope: Which?
Space marks, Enter answers >
▸ 1. [ ] Parser
         The grammar, its tests and everything else that
         reads the source
  2. [ ] Docs
         The manual
  3. [ ] CLI
         Flags and help
  -  Decline to answer
  ask mode · …
""")
    chats.type(ENTER)
    chats.see("A whole number >")
    assert "Parser, CLI" in model.last.items[-1].content
    chats.type("many", ENTER)
    chats.wide.see("needs a whole number")
    chats.type("2", ENTER, LEFT, "3", ENTER, DOWN)
    chats.wide.see("▸ 2. L")
    assert chats.screens("? shop asks") == snapshot("""\
============= 120 columns ==============
? shop asks: What shall I order?
○ mcp__shop__order
Size (2 of 3 · ← goes back)
Your choice >
  1. S
▸ 2. L
  -  Decline to answer
  ask mode · …
============== 60 columns ==============
? shop asks: What shall I order?
○ mcp__shop__order
Count (1 of 3)
A whole number >
  -  Decline to answer
  ask mode · …
""")
    chats.type(ENTER, ENTER)
    chats.rest('result: {"action"')
    assert json.loads(model.last.items[-1].content)["content"] == {"count": 3, "size": "L"}

    chats.type(SHIFT_TAB, SHIFT_TAB)
    chats.see("plan mode")
    chats.type("think", ENTER)
    chats.rest("echo: think")
    path = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", model.last.raw.decode())[0]
    plan = "# Paint it\n\n1. Buy **red** paint, a brush and something to keep the floor clean\n2. Run `paint`"
    write = tool("Write", file_path=path, content=plan)
    chats.say(f"{write} THEN TOOL ExitPlanMode THEN TOOL ExitPlanMode THEN WRITE made x")
    assert chats.screens("? The plan", "Carry it out?") == snapshot("""\
============= 120 columns ==============
? The plan
Paint it
1. Buy red paint, a brush and something to keep the floor clean
2. Run paint
Carry it out?
  1. y  Yes, and ask before each change
  2. a  Yes, and edit files without asking
  3. u  Yes, in auto mode
  4. e  Edit it first
  5. n  No; type your changes after the n
  plan mode · …
============== 60 columns ==============
? The plan
Paint it
1. Buy red paint, a brush and something to keep the floor
   clean
2. Run paint
Carry it out?
  1. y  Yes, and ask before each change
  2. a  Yes, and edit files without asking
  3. u  Yes, in auto mode
  4. e  Edit it first
  5. n  No; type your changes after the n
  plan mode · …
""")
    chats.type("5 two coats", ENTER)
    chats.wide.see("? The plan", times=2)
    chats.screen(chats.wide, "※ Denied: two coats", "Carry it out?")
    assert "two coats" in model.last.items[-1].content
    chats.type("e", ENTER)
    chats.screen(chats.wide, "? The plan, as you edited it", "Buy blue", "Carry it out?")
    assert not (omni.project / "made").exists()
    chats.type("2", ENTER)
    chats.see("edits mode")
    eventually((omni.project / "made").exists)
    assert b"Buy **blue** paint" in model.last.raw


# Codex takes a steer at once, so none is ever pending there.
@pytest.mark.parametrize("engine", ["chat", pytest.param("claude", marks=pytest.mark.slow)])
def test_esc_sends_a_pending_steer_and_holds_the_queue(omni, model, terminal, engine):
    chats = Chats(omni, terminal, engine=engine, permissions="all")
    if engine == "chat":
        chats.say("HANG", "w2")
    else:
        chats.type(WAIT, ENTER)
        eventually((omni.project / "started").exists)
    chats.type("afterwards", TAB, "fix it", ENTER)
    chats.see("back): fix it")
    chats.type(ESC)
    chats.rest("echo: ")
    chats.see("held (Ctrl-X S sends): afterwards")
    assert model.last.raw.count(b"fix it") == 1 and b"afterwards" not in model.last.raw


@pytest.mark.slow
def test_shift_tab_holds_in_a_running_turn_and_shows_the_mode_of_the_users_settings(omni, terminal):
    write_files(
        omni.sealed.home, {".claude/settings.json": {"permissions": {"defaultMode": "acceptEdits"}}}
    )
    chats = Chats(omni, terminal, engine="claude", permissions="all")
    chats.say(f"{WAIT} THEN WRITE made x", "│ waiting")
    for mode in ("edits mode (own)", "edits mode ·", "plan mode", "auto mode", "all mode"):
        chats.type(SHIFT_TAB)
        chats.see(mode)
    chats.type(SHIFT_TAB * 3)
    chats.see("plan mode")
    (omni.project / "go").touch()
    chats.rest("✗ Write made")
    assert not (omni.project / "made").exists()
    chats.wide.see("\n  plan mode · work · claude:")
    chats.narrow.see("\n  plan mode · claude:")


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["codex", "gemini", "opencode", "pi"])
def test_other_engines_are_steered_and_change_their_mode(omni, model, terminal, engine):
    # With Codex's other models a steer does not wait for a command.
    chosen = PLAIN_TOOLS if engine == "codex" else None
    chats = Chats(omni, terminal, engine=engine, permissions="all", model=chosen)
    chats.type(WAIT, ENTER)
    eventually((omni.project / "started").exists)
    chats.type("in blue", ENTER, "afterwards", TAB, SHIFT_TAB)
    assert chats.screens("  pending", "queued: ", "ask mode", "❯\n") == snapshot("""\
============= 120 columns ==============
  pending (↑ takes it back): in blue
  queued: afterwards
❯
  ask mode · …
============== 60 columns ==============
  pending (↑ takes it back): in blue
  queued: afterwards
❯
  ask mode · …
""")
    (omni.project / "go").touch()
    chats.see("> in blue")
    chats.rest("echo: afterwards")
    assert any(b"in blue" in each.raw and b"afterwards" not in each.raw for each in model.requests)
    assert chats.daemon.call(GetSession(session=chats.id)).permissions == "ask"


@pytest.mark.slow
def test_a_plan_of_codex_is_approved_into_auto_mode(omni, terminal):
    chats = Chats(omni, terminal, engine="codex", permissions="plan")
    chats.say(r"RUN printf '\n<proposed_plan>\n# Paint it\n- **twice**\n</proposed_plan>\n'")
    assert chats.screens("? The plan", "Carry it out?") == snapshot("""\
============= 120 columns ==============
? The plan
Paint it
• twice
Carry it out?
  1. y  Yes, and ask before each change
  2. a  Yes, and edit files without asking
  3. u  Yes, in auto mode
  4. e  Edit it first
  5. n  No; type your changes after the n
  plan mode · …
============== 60 columns ==============
? The plan
Paint it
• twice
Carry it out?
  1. y  Yes, and ask before each change
  2. a  Yes, and edit files without asking
  3. u  Yes, in auto mode
  4. e  Edit it first
  5. n  No; type your changes after the n
  plan mode · …
""")
    chats.type("3", ENTER)
    chats.see("\n  auto mode")
