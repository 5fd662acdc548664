"""The chat's races, tree of sessions and picture of the context, in a pseudo-terminal."""

# The screens are 120 columns wide.
# ruff: noqa: E501

import json
import re

import pytest
from inline_snapshot import snapshot

from omni_protocol.requests.context_sizes import MeasureContext
from omni_protocol.settings import Settings
from tests.support.control import converse, hang
from tests.support.panels import NARROW, attach, panel, say, see, see_closed, see_no, travel
from tests.support.terminal import DOWN, ENTER, ESC, HOME, LEFT, PAGE_UP, RIGHT, TAB, ctrl

TASK = "RUN echo ${CLAUDECODE:-0} >> src/b.py"


def start_race(opened, engines):
    opened.type(f":race {TASK}", ENTER)
    see(opened, "engines:")
    opened.type(ctrl("u"), engines, TAB, "grep -x 1 src/b.py || ! echo no 1 there")


@pytest.mark.slow
def test_a_race_is_judged_compared_and_applied(omni, quick_repo, terminal):
    quick_repo.write({"src/b.py": "mine\n"})
    opened = attach(terminal, "--new", "--permissions", "all")
    start_race(opened, "shell claude")
    opened.type(ENTER)
    ended = ("2 of 2 ended", "passed", "check failed", "+0", "+1\n")
    assert panel(omni, opened, *ended) == snapshot("""\
── Race · 2 of 2 ended ────────────────────────────────────────────────────────────────────────────────────────────────
  > RUN echo ${CLAUDECODE:-0} >> src/b.py
❯ shell                                                    │   claude:claude-opus-5-6
  ✗ check failed · 0:00                                    │   ✓ passed · 0:00 · $0.00
  1 file +1 -0                                             │   1 file +1 -0
───────────────────────────────────────────────────────────┼───────────────────────────────────────────────────────────
src/b.py  +1 -0                                            │ src/b.py  +1 -0
   1  mine                                                 │    1  mine
   2 +0                                                    │    2 +1
  ←→ move  Tab replies  a apply  Enter open  Esc close
""")
    assert panel(omni, opened, columns=NARROW) == snapshot("""\
── Race · 2 of 2 ended ────────────────────────────────────
  > RUN echo ${CLAUDECODE:-0} >> src/b.py
❯ shell                      │   claude:claude-opus-5-6
  ✗ check failed · 0:00      │   ✓ passed · 0:00 · $0.00
  1 file +1 -0               │   1 file +1 -0
─────────────────────────────┼─────────────────────────────
src/b.py  +1 -0              │ src/b.py  +1 -0
   1  mine                   │    1  mine
   2 +0                      │    2 +1
  ←→ move  Tab replies  a apply  Enter open  Esc close
""")
    opened.type(TAB)
    see(opened, "no 1 there", "● Bash")
    opened.type(ESC)
    see_closed(opened)
    assert quick_repo.read("src/b.py") == "mine\n"
    opened.type(":race", ENTER)
    see(opened, *ended)
    opened.type(RIGHT, "a")
    opened.see("Applied claude's 1 file")
    assert quick_repo.read("src/b.py") == "mine\n1\n"


@pytest.mark.slow
def test_three_engines_race_an_earlier_prompt_and_ask_in_their_columns(omni, repo, terminal):
    omni("send", "--permissions", "all", "RUN echo wrong > wrong.txt")
    omni("set", ".", "--permissions", "ask")
    opened = attach(terminal, "-c")
    travel(opened, ENTER, "r", ctrl("u"), "RUN touch right.txt", ENTER)
    see(opened, "engines:")
    opened.type(ctrl("u"), "claude codex gemini", ENTER)
    see(opened, "❯ claude", "Enter answer")
    opened.type(ENTER, "y", ENTER)
    see(opened, "1 file")
    opened.type(LEFT)
    see(opened, "❯ gemini", "Enter answer")
    opened.type(RIGHT)
    see(opened, "❯ claude", "a apply")
    opened.type("a")
    see(opened, "wrong.txt  not in the diff shown")
    opened.type(ENTER)
    opened.see("Applied claude's 2 files")
    assert {"right.txt", "wrong.txt"} & repo.files().keys() == {"right.txt"}
    opened.see("had not ended are stopped")
    assert {session["status"] for session in omni.json("ls")} == {"idle"}
    omni(*re.search(r"`omni (rm --force [^`]+)`", opened.text)[1].split(), "--yes")


def test_a_cleared_conversation_is_resumed_under_its_own_title(omni, model, terminal):
    converse(omni, "unrelated")
    opened = attach(terminal, "--new")
    say(omni, opened, "old topic")
    opened.type("/clear", ENTER)
    opened.see("/resume has the earlier conversation")
    listed, _ = omni.json("ls")
    for command, title in (("undo", "old topic"), ("redo", "")):
        omni(command, listed["id"])
        assert [session["title"] for session in omni.json("ls")] == [title, "unrelated"]
    say(omni, opened, "new topic")
    opened.type("/resume", ENTER)
    see(opened, "  new topic", "❯ └─old topic", "cleared", "echo: old topic")
    opened.type(ENTER)
    see_closed(opened)
    say(omni, opened, "more")
    assert model.last.texts == ["old topic", "echo: old topic", "more"]
    assert {session["title"] for session in omni.json("ls")} >= {"old topic", "new topic"}
    opened.type(ctrl("s"))
    see(opened, "Sessions · 3")
    see_no(opened, "cleared")


def test_the_tree_follows_the_sessions_and_takes_an_answer(omni, model, terminal):
    converse(omni, "Write a parser.", settings=Settings(name="parser"))
    omni("rerun", "parser", "0", "Write a lexer.")
    opened = attach(terminal, "parser")
    opened.type(ctrl("s"))
    see(opened, "└─Write a lexer.")
    hang(omni)
    omni("send", "--new", "-e", "claude", "--name", "asker", "RUN touch made", status=3)
    see(opened, "Needs you", "Working")
    opened.type(PAGE_UP)
    assert panel(omni, opened, "Tab answer here", "? Bash") == snapshot("""\
── Sessions · 4 ───────────────────────────────────────────────────────────────────────────────────────────────────────
find:
Needs you
❯ asker: RUN touch made                                               waiting  session1  project          claude     0s
Working
  HANG                                                                running  session2  project          chat       0s
Done
  parser: Write a parser.                                                here  session3  project          chat       0s
  └─Write a lexer.                                                             session4  project          chat       0s
── session1 · claude:claude-opus-5-6 · project ────────────────────────────────────────────────────────────────────────
> RUN touch made
● Bash touch made
? Bash: touch made
  ↑↓ move  Enter open  Tab answer here  Esc close
""")
    assert panel(omni, opened, columns=NARROW) == snapshot("""\
── Sessions · 4 ───────────────────────────────────────────
find:
Needs you
❯ asker: RUN touch made                        waiting   0s
Working
  HANG                                         running   0s
Done
  parser: Write a parser.                         here   0s
  └─Write a lexer.                                       0s
── session1 · claude:claude-opus-5-6 · project ────────────
> RUN touch made
● Bash touch made
? Bash: touch made
  ↑↓ move  Enter open  Tab answer here  Esc close
""")
    opened.type(TAB)
    assert panel(omni, opened, "asker needs you", columns=NARROW) == snapshot("""\
── asker needs you ────────────────────────────────────────
? Bash: touch made
Allow?
  1. y  Yes
  2. a  Yes, and allow for this session: Bash(touch made *)
  3. n  No; a reason may follow the n
  ↑↓ move  Enter answer  Esc back
""")
    opened.type("y", ENTER)
    see(opened, "Done\n❯ asker")
    assert (omni.project / "made").exists()
    model.release()
    opened.type("lexer", ENTER)
    see_closed(opened)
    opened.see("2 of 2")


@pytest.mark.slow
def test_a_question_with_several_choices_is_answered_from_the_tree(omni, model, terminal):
    options = [
        {"label": label, "description": f"About {label}"} for label in ("Red", "Green", "Blue")
    ]
    question = {"question": "Which?", "header": "Colour", "multiSelect": True, "options": options}
    asking = f"TOOL AskUserQuestion {json.dumps({'questions': [question]})}"
    omni("send", "-e", "claude", asking, status=3)
    opened = attach(terminal, "--new")
    opened.type(ctrl("s"), TAB)
    see(opened, "Colour: Which?", "About Green")
    opened.type(" ", DOWN, DOWN, " ", ENTER)
    see(opened, "Done\n❯ TOOL")
    assert b"Red, Blue" in model.last.raw


@pytest.mark.slow
def test_the_context_is_drawn_and_made_smaller(omni, model, terminal):
    settings = Settings(engine="claude", permissions="all")
    converse(omni, "Hello.", "RUN seq 2000 THEN FAST 200", "FAST 400", settings=settings)
    opened = attach(terminal, "-c")
    opened.type(ctrl("x"), "c")
    assert panel(omni, opened, "About") == snapshot("""\
── Context · without the engine's own prompt ──────────────────────────────────────────────────────────────────────────
  About 12k of 1.0M tokens
  ░··················································································································
  █ prompt 30  ▒ reply 2.1k  ░ tool output 10k
     1 ▒                                         13  Hello.
❯    2 ▒▒▒░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░░  11k  RUN seq 2000 THEN FAST 200
     3 ▒▒▒▒▒                                   1.3k  FAST 400
  ↑↓ move  t trim  d drop  s squash  a slim all  o order by size  Esc close
""")
    assert panel(omni, opened, columns=NARROW) == snapshot("""\
── Context · without the engine's own prompt ──────────────
  About 12k of 1.0M tokens
  ░······················································
  █ prompt 30  ▒ reply 2.1k  ░ tool output 10k
     1 ▒                     13  Hello.
❯    2 ▒░░░░░░░░░░░░░░░░░░  11k  RUN seq 2000 THEN FAST 200
     3 ▒▒                  1.3k  FAST 400
  ↑↓ move  t trim  d drop  s squash  a slim all
  o order by size  Esc close
""")
    opened.type("t")
    see(opened, "Trimmed, which saves about")
    opened.type(HOME, "t")
    see(opened, "No tool output there")
    opened.type("d")
    see(opened, "Dropped")
    opened.type(DOWN, "d")
    see_no(opened, "FAST 400")
    opened.type("u")
    see(opened, "FAST 400", "Esc close")
    opened.type(ESC)
    see_closed(opened)
    say(omni, opened, "Next.")
    omni.assert_request_is_context()
    assert b"Hello." not in model.last.raw and b"1000" not in model.last.raw.rpartition(b"seq")[2]
    assert "FAST 400" in model.last.texts


def test_the_picture_offers_to_slim_a_long_history(omni, terminal):
    messages = []
    for turn in range(30):
        call = {"id": f"c{turn}", "type": "function", "function": {"name": "f", "arguments": "{}"}}
        messages += [
            {"role": "user", "content": f"Step {turn}."},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{turn}", "content": "a line of output\n" * 700},
            {"role": "assistant", "content": "Done."},
        ]
    (omni.project / "long.json").write_text(json.dumps(messages))
    session = omni("import", "long.json")
    before = omni.json("context", session)["tokens"]
    sizes = omni.connect().call(MeasureContext(session=session))
    assert sum(turn.tokens for turn in sizes.turns) == before
    opened = attach(terminal, session)
    opened.type(ctrl("x"), "c")
    see(opened, "a masks old tool output, and saves about")
    opened.type("a")
    see(opened, "Slimmed, which saves about")
    assert omni.json("context", session)["tokens"] < before / 2
