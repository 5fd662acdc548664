"""The chat's time machine, in a pseudo-terminal."""

# The screens are 120 columns wide.
# ruff: noqa: E501

import json

import pytest
from inline_snapshot import snapshot

from omni_protocol.settings import Settings
from tests.support.attempts import ALL
from tests.support.control import converse
from tests.support.panels import NARROW, attach, panel, say, see, see_closed, travel
from tests.support.terminal import (
    DOWN,
    ENTER,
    ESC,
    HOME,
    RIGHT,
    SHIFT_LEFT,
    SHIFT_RIGHT,
    TAB,
    UP,
    ctrl,
)

TWO_STEPS = "RUN echo one >> src/b.py THEN RUN echo two > new.txt"
ONE_STEP = TWO_STEPS.replace(" THEN RUN", ";")


def worked(omni, repo, terminal, engine):
    """Opens the chat on two turns, with uncommitted work from before and from after them."""
    repo.write({"src/b.py": "mine\n"})
    prompt = ONE_STEP if engine == "shell" else TWO_STEPS
    converse(omni, prompt, "Why?", settings=Settings(engine=engine, permissions="all"))
    repo.write({"notes.md": "later\n"})
    return attach(terminal, "-c")


def test_it_shows_the_turns_their_messages_and_the_choices(omni, repo, terminal):
    opened = worked(omni, repo, terminal, "claude")
    travel(opened)
    see(opened, "echo: Why?", "The files are as they were before turn 2")
    opened.type(UP)
    assert panel(omni, opened, "changes 2 files", "result:") == snapshot("""\
── Time machine · 2 turns ─────────────────────────────────────────────────────────────────────────────────────────────
find:
  turn                                                                    files                             tokens  age
❯    1  RUN echo one >> src/b.py THEN RUN echo two > new.txt              new.txt +1               █▒▒▒▒▒▒▒▒░  253   0s
     2  Why?                                                                                       ▒             7   0s
── Turn 1 ended with ──────────────────────────────────────────────────────────────────────────────────────────────────
result: (Bash completed with no output)
── Going back to before turn 1 changes 2 files +0 -2 ──────────────────────────────────────────────────────────────────
new.txt  +0 -1  deleted
   1 -two
src/b.py  +0 -1
   1  mine
   2 -one
  ↑↓ move  → messages  Enter rerun, take back, race…  Esc close
""")
    assert panel(omni, opened, columns=NARROW) == snapshot("""\
── Time machine · 2 turns ─────────────────────────────────
find:
  turn                                               tokens
❯    1  RUN echo one >> src/b.py THEN RUN ech… 2 files  253
     2  Why?                                              7
── Turn 1 ended with ──────────────────────────────────────
result: (Bash completed with no output)
── Going back to before turn 1 changes 2 files +0 -2 ──────
new.txt  +0 -1  deleted
   1 -two
src/b.py  +0 -1
   1  mine
   2 -one
  ↑↓ move  → messages  Enter rerun, take back, race…
  Esc close
""")
    opened.type(RIGHT, DOWN)
    assert panel(omni, opened, "after message 1 changes", columns=NARROW) == snapshot("""\
── Time machine · 2 turns ─────────────────────────────────
find:
  turn                                               tokens
     1  RUN echo one >> src/b.py THEN RUN ech… 2 files  253
         0 > RUN echo one >> src/b.py THEN RUN echo t…   18
❯        1 ● Bash echo one >> src/b.py                   79
         2 ⎿ (Bash completed with no output)              9
         3 ● Bash echo two > new.txt                     77
         4 ⎿ (Bash completed with no output)              9
         5 ● result: (Bash completed with no output)     11
     2  Why?                                              7
── Message 1 ──────────────────────────────────────────────
→ Bash echo one >> src/b.py
── Going back to after message 1 changes 1 file +0 -1 ─────
new.txt  +0 -1  deleted
   1 -two
  ↑↓ move  ← fold  Enter rerun, take back, race…  Esc close
""")
    opened.type(ENTER)
    assert panel(omni, opened, "Go on from here", columns=NARROW) == snapshot("""\
── Time machine · message 1 ───────────────────────────────
  Bash echo one >> src/b.py
❯ e  Go on from here with a new prompt
  b  Take back the conversation and 1 file
  c  Take back the conversation
  f  Take back 1 file
  p  Replay 1 later prompt
  r  Race a new prompt on several engines
  d  Drop this message
── Going back to after message 1 changes 1 file +0 -1 ─────
new.txt  +0 -1  deleted
   1 -two
  ↑↓ move  Enter or its letter does it  Esc back
""")
    assert panel(omni, opened) == snapshot("""\
── Time machine · message 1 ───────────────────────────────────────────────────────────────────────────────────────────
  Bash echo one >> src/b.py
❯ e  Go on from here with a new prompt           in a fork; this session stays
  b  Take back the conversation and 1 file       as shown below
  c  Take back the conversation                  the files stay
  f  Take back 1 file                            the turns stay
  p  Replay 1 later prompt                       for new replies
  r  Race a new prompt on several engines        each in a worktree
  d  Drop this message                           later turns and the files stay
── Going back to after message 1 changes 1 file +0 -1 ─────────────────────────────────────────────────────────────────
new.txt  +0 -1  deleted
   1 -two
  ↑↓ move  Enter or its letter does it  Esc back
""")
    opened.type(ESC)
    see(opened, "find:")
    opened.type(ESC)
    see_closed(opened)
    assert len(omni.json("log")) == 3


# Gemini does not wait between tool calls, so it has no files there.
@pytest.mark.parametrize(
    "engine",
    ["claude", *(pytest.param(e, marks=pytest.mark.slow) for e in ("codex", "opencode"))],
)
@pytest.mark.slow
def test_going_back_into_a_turn_takes_the_files_and_the_model_along(omni, repo, terminal, engine):
    opened = worked(omni, repo, terminal, engine)
    travel(opened, UP, RIGHT, DOWN, ENTER)
    see(opened, "Take back the conversation and 1 file")
    opened.type("b")
    opened.see(":undo files reverses this")
    assert "new.txt" not in repo.files()
    assert (repo.read("src/b.py"), repo.read("notes.md")) == ("mine\none\n", "later\n")
    say(omni, opened, "Next.")
    omni.assert_request_is_context()
    assert b"Why?" not in omni.model.last.raw
    assert [item.role for item in omni.transcript().messages].count("tool") == 1


@pytest.mark.slow
def test_a_rerun_says_what_becomes_of_the_files_and_makes_a_version(omni, quick_repo, terminal):
    opened = worked(omni, quick_repo, terminal, "shell")
    source = omni.transcript().session.id
    travel(opened, UP, ENTER, "e", ctrl("u"), "RUN echo again > again.txt")
    assert panel(omni, opened, "again.txt", "changes") == snapshot("""\
── Rerun from before turn 1 · in a fork ───────────────────────────────────────────────────────────────────────────────
❯ RUN echo again > again.txt
  Files: ◉ as now  ○ as then  ○ as then, in a worktree
         Your files stay as they are.
── "as then" changes 2 files +0 -2 ────────────────────────────────────────────────────────────────────────────────────
Uncertain whether the agent or you changed these during the turn: new.txt, src/b.py
new.txt  +0 -1  deleted
   1 -two
src/b.py  +0 -1
   1  mine
   2 -one
  Enter send  Tab files  Ctrl-G editor  Esc back
""")
    assert panel(omni, opened, columns=NARROW) == snapshot("""\
── Rerun from before turn 1 · in a fork ───────────────────
❯ RUN echo again > again.txt
  Files: ◉ as now  ○ as then  ○ as then, in a worktree
         Your files stay as they are.
── "as then" changes 2 files +0 -2 ────────────────────────
Uncertain whether the agent or you changed these during the
turn: new.txt, src/b.py
new.txt  +0 -1  deleted
   1 -two
src/b.py  +0 -1
   1  mine
   2 -one
  Enter send  Tab files  Ctrl-G editor  Esc back
""")
    before = quick_repo.files()
    opened.type(ENTER)
    opened.see("Files changed: again.txt")
    assert "as they are now: new.txt, notes.md, src/b.py" in " ".join(opened.text.split())
    assert before.items() <= quick_repo.files().items()

    opened.see("2 of 2")
    opened.type(SHIFT_LEFT)
    opened.see("1 of 2")
    travel(opened, UP, ENTER, "e", ctrl("u"), "RUN echo third > third.txt")
    see(opened, "changes 3 files")
    opened.type(TAB)
    see(opened, "◉ as then ")
    opened.type(ENTER)
    opened.see("Files changed: third.txt")
    assert quick_repo.files().keys() - before.keys() == {"third.txt"}
    assert (quick_repo.read("src/b.py"), "new.txt" in quick_repo.files()) == ("mine\n", False)

    travel(opened)
    see(opened, "3 of 3")
    opened.type(SHIFT_RIGHT)
    see(opened, "1 of 3", "Why?")
    opened.type(ESC)
    see_closed(opened)
    assert source in opened.text.split("\n")[-1]


def test_the_files_or_the_conversation_go_back_alone(omni, quick_repo, terminal):
    opened = worked(omni, quick_repo, terminal, "shell")
    texts, after = omni.texts(), quick_repo.files()
    travel(opened, UP, ENTER)
    see(opened, "Take back 2 files")
    opened.type("f")
    opened.see(":undo files reverses this")
    assert quick_repo.read("src/b.py") == "mine\n"
    *kept, told = omni.texts(command="context")
    assert kept == texts
    assert "new.txt, src/b.py" in told

    omni("undo", omni.transcript().session.id, "--files", "--yes")
    opened.see("as it is now")
    travel(opened, UP, ENTER, "c")
    opened.see("The files stay as they are now")
    opened.see(f"❯ {ONE_STEP}")
    assert (omni.texts(), quick_repo.files()) == ([], after)


def test_a_prompt_returns_to_the_input_with_its_attachment(omni, model, terminal):
    (omni.project / "log.txt").write_text("the attached words")
    omni("send", "--attach", "log.txt", "Read this.")
    opened = attach(terminal, "-c")
    travel(opened, ENTER, "hello, do it", ENTER)
    see(opened, "Letters are keys here")
    assert len(omni.json("log")) == 2
    opened.type(ESC)
    see(opened, "find:")
    opened.type(ENTER, "c")
    opened.see("❯ Read this.")
    say(omni, opened, " Again.")
    sent = "|".join(model.last.texts)
    assert "Read this. Again." in sent
    assert (sent.count("Read this."), sent.count("the attached words")) == (1, 1)


def test_a_turn_lists_the_files_that_a_command_wrote(omni, quick_repo):
    source = quick_repo.root / "src"
    omni("send", *ALL, "RUN echo x | tee b.py ../a.txt", cwd=source)
    [turn] = omni.json("show", "--turns", cwd=source)
    assert turn["files"] == [str(quick_repo.root / "a.txt"), "b.py"]


@pytest.mark.slow
def test_a_conflict_is_shown_and_the_files_are_not_offered(omni, quick_repo, terminal):
    omni("send", *ALL, "RUN echo agent > src/b.py")
    quick_repo.write({"src/b.py": "mine\n"})
    opened = attach(terminal, "-c")
    travel(opened, ENTER)
    assert "file " not in panel(omni, opened, "conflict: src/b.py").partition("── The files")[0]
    opened.type("b", ESC)
    see(opened, "find:")
    assert (quick_repo.read("src/b.py"), len(omni.json("log"))) == ("mine\n", 2)


def test_a_turn_is_replayed_dropped_or_squashed_and_a_reply_reworded(omni, model, terminal):
    converse(omni, "one", "two", "three", "four")
    opened = attach(terminal, "-c")
    travel(opened, "two", ENTER, "d")
    opened.see("Dropped")
    travel(opened, "three", ENTER, "s")
    opened.see("This summary takes the turn's place")
    opened.type(ctrl("u"), "Counted.", ENTER)
    opened.see("Replaced")
    travel(opened, RIGHT, DOWN, ENTER, "w", "!", ENTER)
    opened.see("echo: four!")
    travel(opened, HOME, ENTER, "p", " again")
    see(opened, "You pay for 2 turns")
    opened.type(ENTER)
    opened.until(lambda: model.last.texts[0] == "one again" and model.last.texts[-1] == "four")
    sent = "|".join(model.last.texts)
    assert "Counted." in sent
    assert "two" not in sent and "three" not in sent


def test_it_keeps_up_with_the_session_and_reaches_the_oldest_turn(omni, terminal):
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"m{n}"} for n in range(200)]
    messages[0]["content"] = "first \x1b[2J"
    (omni.project / "old.json").write_text(json.dumps(messages))
    session = omni("import", "old.json")
    opened = attach(terminal, session)
    travel(opened, HOME)
    see(opened, "100 turns", "❯    1  first ^[[2J")
    converse(omni, "from elsewhere", session=session)
    see(opened, "101 turns", "❯    1  first")
    omni("rm", session, "--yes")
    see_closed(opened)
