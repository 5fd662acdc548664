"""The chat's input: its menu, shell commands, pastes and images."""

# The screens are 120 columns wide.
# ruff: noqa: E501

import base64

import pytest
from inline_snapshot import snapshot

from omni_protocol.requests.draft import GetDraft
from omni_protocol.requests.send import Send
from tests.support.chat import Chats
from tests.support.codex import png
from tests.support.live import put, put_skill
from tests.support.omni import eventually
from tests.support.terminal import DOWN, ENTER, ESC, TAB, UP, ctrl

BACKSPACE = "\x7f"


def menus(chats, typed, *texts):
    """The menu opens only where the text is typed, so it is typed in each terminal in turn."""
    shown = ""
    for opened in chats.both:
        opened.type(typed)
        shown += chats.screen(opened, f"❯ {typed}", *texts)
        chats.see(f"❯ {typed}")  # A draft that is saved late would return after the next key.
        opened.type(ctrl("c"))
        eventually(lambda: not chats.daemon.call(GetDraft(session=chats.id)))
        chats.see("❯\n")
    return shown


def test_the_menu_offers_commands_files_and_models(omni, model, repo, terminal):
    command = "---\ndescription: Send the build to a server of your choice\nargument-hint: <to>\n---\nShip $0"
    put(omni.sealed.home, ".claude/commands/ship.md", command)
    repo.write({"src/deep/parser.py": "", "src/sparse notes.md": "", "parser.env/.env": ""})
    chats = Chats(omni, terminal, engine="claude")
    assert menus(chats, "/shi", "▸ /ship") == snapshot("""\
============= 120 columns ==============
❯ /shi
▸ /ship <to>  Send the build to a server of your choice (user)
  ask mode · …
============== 60 columns ==============
❯ /shi
▸ /ship <to>  Send the build to a server of your choice (u…
  ask mode · …
""")
    assert menus(chats, ":retr", "▸") == snapshot("""\
============= 120 columns ==============
❯ :retr
▸ :retract  stop the turn and take its prompt back
  :retry    go on with a stopped or failed turn
  ask mode · …
============== 60 columns ==============
❯ :retr
▸ :retract  stop the turn and take its prompt back
  :retry    go on with a stopped or failed turn
  ask mode · …
""")
    assert menus(chats, "see @pars", "sparse") == snapshot("""\
============= 120 columns ==============
❯ see @pars
▸ parser.env/
  src/deep/parser.py
  src/sparse notes.md
  ask mode · …
============== 60 columns ==============
❯ see @pars
▸ parser.env/
  src/deep/parser.py
  src/sparse notes.md
  ask mode · …
""")
    assert menus(chats, "/model sonn", "claude-sonnet") == snapshot("""\
============= 120 columns ==============
❯ /model sonn
  sonnet             Sonnet 5.6 · Most efficient for simpler tasks · $2/$10 per Mtok
  claude-sonnet-5-6  Sonnet 5.6 · Most efficient for simpler tasks · $2/$10 per Mtok
  ask mode · …
============== 60 columns ==============
❯ /model sonn
  sonnet             Sonnet 5.6 · Most efficient for simpl…
  claude-sonnet-5-6  Sonnet 5.6 · Most efficient for simpl…
  ask mode · …
""")
    assert not model.everything

    chats.type("/model", ENTER)
    chats.wide.see("Model  ↑↓")
    chats.type("claude-sonnet", ENTER, "/shi", ENTER, "@prsrpy", TAB, "@notes", DOWN, ENTER, ENTER)
    chats.rest("echo: ")
    assert model.last.model.startswith("claude-sonnet")
    assert '> /ship @src/deep/parser.py @"src/sparse notes.md"' in chats.wide.text
    assert b"Ship @src/deep/parser.py" in model.last.raw

    chats.type("/he", ENTER)
    chats.narrow.type("?")
    assert chats.screens("Enter   ", "!COMMAND") == snapshot("""\
============= 120 columns ==============
Enter               send; during a turn, steer it
Tab, Ctrl-Q         during a turn, queue for after it
Alt-Enter, Ctrl-J   new line (\\ then Enter too)
Esc                 interrupt the turn
Shift-Tab           next mode: ask, edits, plan, auto
↑ ↓                 earlier prompts; ↑ first takes a steer back
Shift-← →           step between the versions of a message
Ctrl-V              paste an image
Ctrl-C              clear the input (Ctrl-_ brings it back)
/                   the engine's commands and skills
@                   name a file
!COMMAND            run it in your shell; the model sees the output
❯
  ask mode · …
============== 60 columns ==============
Enter               send; during a turn, steer it
Tab, Ctrl-Q         during a turn, queue for after it
Alt-Enter, Ctrl-J   new line (\\ then Enter too)
Esc                 interrupt the turn
Shift-Tab           next mode: ask, edits, plan, auto
↑ ↓                 earlier prompts; ↑ first takes a steer
                    back
Shift-← →           step between the versions of a message
Ctrl-V              paste an image
Ctrl-C              clear the input (Ctrl-_ brings it back)
/                   the engine's commands and skills
@                   name a file
!COMMAND            run it in your shell; the model sees
                    the output
❯
  ask mode · …
""")
    for typed, title in (("/rewind", "Time machine"), ("/resume", "── Sessions")):
        chats.type(typed, ENTER)
        chats.wide.see(title)
        chats.type(ESC)
        chats.wide.see_no(title)
    assert len(model.requests) == 1


def test_a_shell_commands_output_is_shown_and_reaches_the_model(omni, model, terminal):
    chats = Chats(omni, terminal)
    chats.type(r"!printf '\e[31m1%%\r9%%\n'; until [ -e go ]; do sleep 0.05; done; false")
    assert chats.screens("❯ !printf", "false", "your shell") == snapshot("""\
============= 120 columns ==============
❯ !printf '\\e[31m1%%\\r9%%\\n'; until [ -e go ]; do sleep 0.05; done; false
  Enter runs this in your shell
  ask mode · …
============== 60 columns ==============
❯ !printf '\\e[31m1%%\\r9%%\\n'; until [ -e go ]; do sleep 0.05
  ; done; false
  Enter runs this in your shell
  ask mode · …
""")
    chats.type(ENTER)
    chats.see("│ 9%")
    (omni.project / "go").touch()
    chats.rest("[exit status 1]")
    assert chats.screens("! printf") == snapshot("""\
============= 120 columns ==============
! printf '\\e[31m1%%\\r9%%\\n'; until [ -e go ]; do sleep 0.05; done; false
  9%
  [exit status 1]
❯
  ask mode · …
============== 60 columns ==============
! printf '\\e[31m1%%\\r9%%\\n'; until [ -e go ]; do sleep
  0.05; done; false
  9%
  [exit status 1]
❯
  ask mode · …
""")
    assert not model.requests
    chats.daemon.call(Send(text="!not a command", session=chats.id))
    chats.rest("echo: ")
    assert model.last.texts[0].endswith("9%\n[exit status 1]")
    chats.type(UP)
    chats.wide.see("❯  !not a command")
    chats.type(UP)
    chats.wide.see("❯ !printf")
    chats.type(ctrl("c"), "!")
    chats.wide.paste("true\n" * 20 + "echo long $((1 + 1))")
    chats.say("", "  long 2")


def test_pasted_images_and_long_pastes_are_in_the_draft(omni, model, terminal):
    for name, side in (("my shot.png", 2), ("wrong.png", 3), ("clipboard", 4)):
        (omni.project / name).write_bytes(base64.b64decode(png(side)))
    (omni.project / "fake.png").write_text("only text")
    put(omni.sealed.bin, "xclip", "#!/bin/sh\ncat clipboard")
    (omni.sealed.bin / "xclip").chmod(0o755)
    chats, log = Chats(omni, terminal), "".join(f"!line {number}\n" for number in range(200))
    chats.wide.paste(rf"{omni.project}/my\ shot.png file://{omni.project}/wrong.png ")
    chats.see("+ wrong.png")
    chats.type(BACKSPACE, ctrl("v"))
    for pasted in (log, "fake.png", "x" * 2000):
        chats.wide.paste(pasted)
    chats.type(BACKSPACE, " why?")
    assert chats.screen(chats.wide, "  + my shot", "why?") == snapshot("""\
============= 120 columns ==============
  + my shot.png
  + image-2.png
❯ [Pasted 200 lines]fake.png why?
  ask mode · …
""")
    chats.narrow.see("fake.png why?")
    chats.narrow.type("?")
    chats.wide.see("❯ [Pasted 200 lines]fake.png why??")

    for opened in chats.both:
        opened.kill()
    omni.kill_daemon()
    again = terminal("attach", chats.id, columns=60)
    assert chats.screen(again, "  + my shot", "why??") == snapshot("""\
============== 60 columns ==============
  + my shot.png
  + image-2.png
  !line 191
  !line 192
  !line 193
  !line 194
  !line 195
  !line 196
  !line 197
  !line 198
  !line 199
  fake.png why??
  ask mode · …
""")
    again.type(ENTER)
    again.see("echo: fake.png why??")
    assert model.last.texts == [f"{log}fake.png why??"]
    sent = [png(side).encode() in model.last.raw for side in (2, 3, 4)]
    assert sent == [True, False, True]
    assert "+ image" not in chats.screen(again, "echo: ", "❯\n")


@pytest.mark.slow
def test_the_menu_has_the_skills_and_commands_of_codex(omni, terminal):
    put_skill(omni.sealed.home / ".codex")
    chats = Chats(omni, terminal, engine="codex")
    assert menus(chats, "/rev", "▸ /review") == snapshot("""\
============= 120 columns ==============
❯ /rev
▸ /review [instructions]  Review the uncommitted changes, or what you name
  $review-agent           Find actionable bugs in code changes
  ask mode · …
============== 60 columns ==============
❯ /rev
▸ /review [instructions]  Review the uncommitted changes, …
  $review-agent           Find actionable bugs in code cha…
  ask mode · …
""")
    assert menus(chats, "use $dep", "▸ $deploy") == snapshot("""\
============= 120 columns ==============
❯ use $dep
▸ $deploy  Ship it
  ask mode · …
============== 60 columns ==============
❯ use $dep
▸ $deploy  Ship it
  ask mode · …
""")
    chats.type("/theme", ENTER)
    chats.wide.see("/theme is not in the chat")


@pytest.mark.slow
def test_the_familiar_commands_answer_at_once_during_a_turn(omni, model, quick_repo, terminal):
    chats = Chats(omni, terminal, {"PAGER": "cat"}, engine="chat")
    chats.say("hello", "echo: hello")
    chats.rest("echo: hello")
    chats.say("HANG", "w2")
    quick_repo.write({"new file.txt": "brand new\n"})
    for typed, shown in (
        ("/diff", "+brand new"),
        ("/rename my work", "mode · my-work"),
        ("/status", f"{chats.id} · my-work · hello"),
        ("/usage", "none reported so far"),
        ("/ps", "No job is running."),
        ("/memory", "/memory is not in the chat. `omni open`"),
        ("/export", "Exported to"),
        ("/copy", "Copied the last reply"),
        ("/effort high", "thinking high"),
        ("/btw why", "echo: why"),
        (":undo nonsense", "❯\n  Usage: :undo"),
    ):
        chats.type(typed, ENTER)
        chats.wide.see(shown)
    assert b"\x1b]52;c;" + base64.b64encode(b"echo: hello") in chats.wide.output
    assert "echo: hello" in (omni.project / f"omni-{chats.id}.md").read_text()
    assert [request.texts[-1] for request in model.requests][:2] == ["hello", "HANG"]
    assert len(model.requests) == 3 and "queued" not in chats.wide.text
    for typed, shown in (("/context", "── Context"), ("/new", "── New session")):
        chats.type(typed, ENTER)
        chats.wide.see(shown)
        chats.type(ESC)
        chats.wide.see_no("── Context")
    chats.type(ctrl("c"), ctrl("c"))
    assert chats.wide.wait() == 0
