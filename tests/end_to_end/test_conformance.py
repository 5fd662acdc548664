"""What every engine must do, shown on the request that its model received."""

import json
import os
import re
import shlex
import shutil
import sys

import psutil
import pytest

from omni_daemon.mock_model import SUMMARY
from omni_daemon.mock_model.script import TOO_LONG
from omni_protocol import events
from omni_protocol.requests.ask import Ask
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.inbox import Decide
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.set import Set
from omni_protocol.requests.undo import Undo
from omni_protocol.settings import Answer, Settings
from tests.support import acp_agent, opencode
from tests.support.codex import escalation
from tests.support.engines import SLOW_TO_START
from tests.support.omni import eventually, for_each_below, is_alive, until
from tests.support.pi import HAS_PI, PI
from tests.support.samples import PDF, PIXEL
from tests.support.talk import AGENTS, Talk

PROGRAMS = [*AGENTS, "opencode", PI]
WITH_HISTORY = [*PROGRAMS, "chat"]
TARGETS = [*AGENTS, "opencode", *(["pi"] if HAS_PI else []), "chat"]


@pytest.fixture(autouse=True)
def more_engines(omni):
    """Adds `light`, which is an ACP agent, and lets opencode's model think."""
    program = omni.sealed.bin / "light"
    words = [sys.executable, "-IS", acp_agent.__file__, omni.model.url]
    program.write_text(f"#!/bin/sh\nexec {shlex.join(words)}\n")
    program.chmod(0o755)
    room = "context_tokens = 1000000"
    omni.configure(
        chat=room,
        tables=f'[engines.light]\nkind = "acp"\ncommand = ["light"]\n{room}',
    )
    opencode.configure(omni.sealed, scripted={"reasoning": True})


def asking_to_run(engine, command):
    """Returns a prompt that leads to a permission request. For Codex, the model must ask."""
    if engine != "codex":
        return f"RUN {command}"
    return f"TOOL exec text((await tools.exec_command({escalation(command)})).output)"


def tool_processes(omni, engine):
    """Returns a prompt that starts two processes, one detached, and a function to find them."""
    script = "set -e; touch started; setsid sleep 300 & sleep 300"
    (omni.project / "tool.sh").write_text(script)

    def pids():
        below = for_each_below(omni.pid, lambda each: (each.pid, each.cmdline()))
        found = [pid for pid, words in below if words == ["sleep", "300"]]
        return found if len(found) == 2 else None

    return asking_to_run(engine, "sh tool.sh"), pids


@pytest.mark.parametrize("engine", [*WITH_HISTORY, "light"])
@pytest.mark.every_engine
def test_the_model_gets_the_context_after_each_kind_of_history_change(omni, engine):
    """The steps share one conversation, because some engines take seconds to start."""
    talk = Talk(omni, engine)
    words = ("alfa", "bravo", "charlie", "delta")
    for word in words[:3]:
        assert talk.say(word).reply == f"echo: {word}"
    source, before = talk.id, talk.shown()

    # An engine that is slow to start skips the steps that test only the deriving of the context.
    if engine not in SLOW_TO_START:
        talk.rerun(source, 2, "delta")
        assert talk.heard(*words) == ["alfa", "delta"]
    talk.rerun(source, 3, "delta")
    assert talk.heard(*words) == ["alfa", "bravo", "delta"]
    talk.id = source
    assert talk.shown() == before

    talk.edit("pick 4-5\nedit 0\nedit 1 [user]\ndrop 2-3", {0: "foxtrot", 1: "golf"})
    talk.say("delta")
    assert talk.heard(*words, "foxtrot", "golf") == ["charlie", "delta", "foxtrot", "golf"]
    if engine != "light":
        assert talk.model.last.texts == ["charlie", "echo: charlie", "foxtrot", "golf", "delta"]
        assert talk.model.last.items[3].role == "user"
    talk.daemon.call(Undo(session=source))
    talk.daemon.call(Undo(session=source))
    talk.say("hotel")
    assert talk.heard(*words, "foxtrot") == ["alfa", "bravo", "charlie"]

    talk.clear()
    talk.say("india")
    assert talk.heard(*words, "hotel") == []
    assert len(talk.shown().messages) == 10

    omni("daemon", "stop")
    talk.daemon = omni.connect()
    talk.say("juliett")
    assert talk.heard(*words, "india") == ["india"]
    if engine not in SLOW_TO_START:
        talk.rerun(source, 2, "kilo")
        assert talk.heard(*words, "india") == ["alfa"]


@pytest.mark.parametrize("engine", [*PROGRAMS, "light"])
def test_tools_ask_and_can_be_allowed_or_denied(omni, engine):
    talk = Talk(omni, engine)
    talk.say(asking_to_run(engine, "touch refused"), Answer(allow=False, reason="not today"))
    assert "touch refused" in talk.asked[0].detail
    assert not (omni.project / "refused").exists()
    assert talk.heard("not today")
    talk.say(asking_to_run(engine, "touch made && echo done-$((6*7))"))
    assert (omni.project / "made").exists()
    assert talk.heard("done-42")

    call = [message.index for message in talk.shown().messages if message.role == "tool"][-1] - 1
    source = talk.id
    talk.say("zulu")
    talk.rerun(source, call, "inside")
    assert talk.heard("done-42", "zulu") == ["done-42"]
    assert [message.role for message in talk.shown().messages][call:] == [
        "assistant",
        "tool",
        "user",
        "assistant",
    ]


@pytest.mark.parametrize("engine", PROGRAMS)
@pytest.mark.slow
def test_each_permission_mode_is_honoured(omni, engine):
    talk = Talk(omni, engine, permissions="read-only")
    talk.say(f"RUN touch shell ;; WRITE {omni.project}/edit text")
    assert os.listdir(omni.project) == []
    assert talk.asked == []

    talk.daemon.call(Set(session=talk.id, settings=Settings(permissions="edits")))
    talk.say(f"WRITE {omni.project}/edit text")
    assert os.listdir(omni.project) == ["edit"]
    assert talk.asked == []

    talk.daemon.call(Set(session=talk.id, settings=Settings(permissions="all")))
    talk.say(f"RUN touch {omni.sealed.home}/outside")
    assert (omni.sealed.home / "outside").exists()
    assert talk.asked == []

    talk.daemon.call(Ask(text="RUN touch aside", session=talk.id))
    assert os.listdir(omni.project) == ["edit"]


@pytest.mark.parametrize("engine", ["claude", "gemini"])
def test_read_only_starts_no_mcp_server_and_no_hook_that_cannot_guard(omni, engine):
    """Codex's own tests cover it, since its settings have another shape."""
    hook = [{"hooks": [{"type": "command", "command": f"touch {omni.project}/hook"}]}]
    event = {"claude": "SessionStart", "gemini": "AfterModel"}[engine]
    server = {"mine": {"command": "touch", "args": [f"{omni.project}/server"]}}
    servers_file = {"claude": ".claude.json", "gemini": ".gemini/settings.json"}[engine]
    for name, more in (
        (f".{engine}/settings.json", {"hooks": {event: hook}}),
        (servers_file, {"mcpServers": server}),
    ):
        (path := omni.sealed.home / name).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(json.loads(path.read_text() if path.exists() else "{}") | more))
    Talk(omni, engine, permissions="read-only").say("hello")
    assert os.listdir(omni.project) == []
    Talk(omni, engine).say("hello")
    eventually(lambda: sorted(os.listdir(omni.project)) == ["hook", "server"], "both to run")


@pytest.mark.slow
def test_read_only_gemini_has_the_projects_instructions_even_if_there_are_hooks(omni):
    (omni.project / "GEMINI.md").write_text("xylophone")
    (omni.project / ".gemini").mkdir()
    hook = [{"hooks": [{"type": "command", "command": "touch hook"}]}]
    for settings in {}, {"hooks": {"AfterAgent": hook}}:
        (omni.project / ".gemini/settings.json").write_text(json.dumps(settings))
        talk = Talk(omni, "gemini", permissions="read-only")
        talk.say("hello")
        assert talk.heard("xylophone") == ["xylophone"]
    assert not (omni.project / "hook").exists()


@pytest.mark.parametrize("engine", WITH_HISTORY)
def test_parallel_calls_that_share_an_id_each_reach_the_model_with_their_result(omni, engine):
    calls = [
        {"id": "same", "type": "function", "function": {"name": name, "arguments": "{}"}}
        for name in ("first", "second")
    ]
    results = [{"role": "tool", "tool_call_id": "same", "content": text} for text in ("1", "2")]
    opening = [{"role": "user", "content": "go"}, {"role": "assistant", "tool_calls": calls}]
    closing = {"role": "assistant", "content": "done"}
    (file := omni.project / "chat.json").write_text(json.dumps([*opening, *results, closing]))
    omni("send", omni("import", file, "-e", engine), "onward")
    sent = omni.model.last.items
    name_of = {item.id: item.name for item in sent if item.kind == "call"}
    answers = [(name_of[item.id], item.content) for item in sent if item.kind == "result"]
    assert answers == [("first", "1"), ("second", "2")]


@pytest.mark.parametrize("engine", [*WITH_HISTORY, "light"])
def test_an_interrupt_keeps_the_prompt_and_the_partial_reply(omni, engine):
    talk = Talk(omni, engine)
    talk.begin("HANG")
    until(talk.daemon, events.Delta, lambda event: "w2" in event.text)
    assert talk.daemon.call(Interrupt(session=talk.id)).session.status == "stopped"
    talk.say("onward")
    assert talk.heard("HANG", "w0 w1 w2") == ["HANG", "w0 w1 w2"]
    assert [message.text.strip() for message in talk.shown().messages] == [
        "HANG",
        "w0 w1 w2",
        "onward",
        "echo: onward",
    ]


@pytest.mark.parametrize("engine", [*PROGRAMS, "light"])
def test_a_tools_processes_end_with_an_interrupt_and_with_the_daemon(omni, engine):
    talk = Talk(omni, engine)
    command, running = tool_processes(omni, engine)
    talk.begin(command)
    item = until(talk.daemon, events.InboxAdded).item
    talk.daemon.call(Decide(id=item.id, answer=Answer(allow=True, for_session=True)))
    pids = eventually(running, "the tool to start")
    talk.daemon.call(Interrupt(session=talk.id))
    assert not any(map(is_alive, pids))
    assert [message.role for message in talk.shown().messages] == ["user", "assistant", "tool"]
    talk.say("onward")

    talk.begin(command)  # The grant has outlived the interrupt.
    eventually(running, "the tool to start")
    everything = [process.pid for process in psutil.Process(omni.pid).children(recursive=True)]
    omni.kill_daemon()
    eventually(lambda: not any(map(is_alive, everything)), "all below the daemon to end")
    talk.daemon = omni.connect()
    assert talk.shown().session.status == "stopped"
    talk.say("again")


@pytest.mark.parametrize("engine", WITH_HISTORY)
@pytest.mark.slow
def test_each_failure_is_named_and_the_prompt_is_sent_once(omni, engine):
    talk = Talk(omni, engine)
    talk.say("alfa")
    talk.model.fail_next(401, times=99)
    assert talk.say("bravo", status="failed").problem.kind == "not_logged_in"

    def retry(status="failed", **settings):
        return talk.end(
            talk.daemon.call(Retry(session=talk.id, settings=Settings(**settings), follow=True)),
            status=status,
        )

    talk.model.recover()
    talk.model.fail_next(429, times=99)
    problem = retry().problem
    assert problem.kind == "rate_limit"
    assert f"omni retry {talk.id} -e " in problem.hint
    talk.model.recover()
    working = talk.shown().session.answered_by
    assert retry(model="no-such-model").problem.kind == "unknown_model"
    assert retry("idle", model=working).reply == "echo: bravo"
    assert talk.model.last.texts == ["alfa", "echo: alfa", "bravo"]
    talk.model.fail_next(400, TOO_LONG, times=99)
    problem = talk.say("charlie", status="failed").problem
    assert problem.kind == "context_too_long"
    assert "omni edit-history" in problem.hint


@pytest.mark.parametrize("engine", [*PROGRAMS, "light"])
def test_a_missing_or_dead_engine_and_a_missing_directory_lose_nothing(omni, engine):
    (omni.project / "work").mkdir()
    talk = Talk(omni, engine, cwd="work")
    link = omni.sealed.bin / engine
    link.rename(hidden := link.with_name("hidden"))
    assert talk.say("HANG", status="failed").problem.kind == "not_installed"
    hidden.rename(link)

    accepted = talk.daemon.call(Retry(session=talk.id, follow=True))
    until(talk.daemon, events.Delta, lambda event: "w2" in event.text)
    (keeper,) = psutil.Process(omni.pid).children()
    for_each_below(keeper.pid, psutil.Process.kill)
    assert talk.end(accepted, status="failed").problem.kind == "engine_died"

    shutil.rmtree(omni.project / "work")
    assert talk.say("bravo", status="failed").problem.kind == "directory_gone"
    talk.end(talk.daemon.call(Retry(session=talk.id, settings=Settings(cwd="."), follow=True)))
    assert [message.text.strip() for message in talk.shown().messages] == [
        "HANG",
        "w0 w1 w2",
        "bravo",
        "echo: bravo",
    ]


@pytest.mark.parametrize(
    "source",
    ["claude", *(pytest.param(each, marks=pytest.mark.slow) for each in TARGETS[1:])],
)
def test_parallel_calls_and_an_image_move_to_every_other_engine(omni, source):
    # `chat` has no tools, so it inherits its calls and then adds a turn of its own.
    talk = Talk(omni, "codex" if source == "chat" else source, permissions="all")
    talk.say("THINK RUN echo left-$((1+1)) ;; RUN echo right-$((1+2))", attachments=(PIXEL,))
    talk.daemon.call(Set(session=talk.id, settings=Settings(engine=source, permissions="ask")))
    talk.say("THINK alfa")
    origin = talk.id
    for target in TARGETS:
        if target != source:
            talk.rerun(origin, -1, "bravo", engine=target)
            items = talk.model.last.items
            kinds = [item.kind for item in items if item.kind not in ("text", "thinking")]
            assert kinds == ["attachment", "call", "call", "result", "result"], target
            assert talk.heard("left-2", "right-3", PIXEL.data[:40]) == [
                "left-2",
                "right-3",
                PIXEL.data[:40],
            ]
            if (source, target) != ("chat", "codex"):
                assert "thinking" not in {item.kind for item in items}, target


@pytest.mark.parametrize("engine", [*WITH_HISTORY, "light"])
def test_a_huge_result_and_a_leading_slash_survive_a_rebuild(omni, engine):
    talk = Talk(omni, "codex", permissions="all")
    # Gemini cuts only the results that three more rounds follow.
    talk.say(" THEN ".join(["RUN true"] * 4))
    huge = "".join(f"line-{number:07}\n" for number in range(38_500)) + "the end"
    talk.edit("edit 0\npick 1\nedit 2\npick 3-9", {0: "/etc/hosts looks wrong", 2: huge})
    talk.rerun(talk.id, -1, "alfa", engine=engine, permissions="ask")
    if engine == "light":
        assert "<user>\n/etc/hosts looks wrong\n" in talk.model.last.texts[0]
        assert huge in talk.model.last.texts[0]
    else:
        assert talk.model.last.texts[0] == "/etc/hosts looks wrong"
        assert next(item for item in talk.model.last.items if item.kind == "result").content == huge


@pytest.mark.parametrize("engine", WITH_HISTORY)
def test_settings_and_attachments_reach_the_model_and_usage_comes_back(omni, engine):
    talk = Talk(omni, engine, thinking=None if engine == "gemini" else "low")
    outcome = talk.say("USAGE 1234", attachments=(PIXEL,))
    assert outcome.usage.input_tokens >= 1234
    assert talk.heard(PIXEL.data[:40])
    assert talk.shown().session.answered_by.removeprefix("rehearsal/") == talk.model.last.model
    assert engine == "gemini" or re.search(rb'effort": ?"low"', talk.model.last.raw)

    talk.say("read", attachments=(PDF,))
    assert talk.heard(PDF.data if engine in ("claude", "gemini") else "The answer is 42.")


def test_an_attachment_that_a_server_refuses_is_left_out_and_the_turn_goes_on(omni):
    talk = Talk(omni, "chat")
    talk.model.fail_next(400, "unsupported content[].type")
    talk.say("look", attachments=(PIXEL,))
    assert talk.heard(PIXEL.data, "look") == ["look"]


@pytest.mark.slow
def test_a_failed_turn_goes_on_elsewhere_with_no_more_permission(omni):
    talk = Talk(omni, "claude", model="opus", thinking="max", permissions="read-only")
    talk.say("alfa")
    talk.model.fail_next(429, times=99)
    hint = talk.say("RUN touch made", status="failed").problem.hint
    assert hint.count("omni retry") == 2
    assert f"`omni retry {talk.id} -e codex`" in hint
    talk.model.recover()
    assert "cannot honour permission mode read-only" in omni.fails("retry", talk.id, "-e", "acp")
    accepted = talk.daemon.call(
        Retry(session=talk.id, settings=Settings(engine="codex"), follow=True)
    )
    talk.end(accepted)
    assert "cannot run opus" in accepted.notices[0]
    assert os.listdir(omni.project) == []
    assert talk.model.last.texts == ["alfa", "echo: alfa", "RUN touch made"]
    assert talk.model.last.body["reasoning"]["effort"] == "max"


@pytest.mark.parametrize("engine", ["claude", "codex", "opencode", PI])
@pytest.mark.slow
def test_compaction_shows_in_the_context_and_an_edit_voids_it(omni, engine):
    talk = Talk(omni, engine)
    for word in ("alfa", "bravo", "charlie"):
        talk.say(word)
    talk.begin("/compact")
    assert until(talk.daemon, events.TurnEnded).outcome.status == "idle"
    assert "compaction" in {
        note.kind for note in talk.daemon.call(GetContext(session=talk.id)).notes
    }
    talk.say("delta")
    assert talk.heard(SUMMARY, "echo: alfa") == [SUMMARY]
    source = talk.id
    talk.rerun(source, -1, "rebuilt")
    assert talk.heard(SUMMARY, "echo: alfa") == [SUMMARY]

    assert any("summary" in notice for notice in talk.edit("pick 0-1\npick 4-9").notices)
    talk.say("foxtrot")
    assert talk.heard(SUMMARY, "echo: alfa", "bravo") == ["echo: alfa"]


@pytest.mark.parametrize("engine", WITH_HISTORY)
def test_a_chat_files_system_prompt_and_history_reach_the_model(omni, engine):
    path = omni.project / "chat.json"
    before = [
        {"role": "system", "content": "Speak like a xylophone."},
        {"role": "user", "content": "/alfa", "extra": 1},
        {"role": "assistant", "content": "bravo"},
    ]
    path.write_text(json.dumps(before))
    omni.run("-F", path, "-m", "RUN touch changed" if engine != "chat" else "hi", "-e", engine)
    assert omni.model.requests[0].texts[:2] == ["/alfa", "bravo"]
    assert "xylophone" in omni.model.requests[0].system
    after = json.loads(path.read_text())
    assert after[:3] == before
    assert after[-1]["role"] == "assistant"
    assert os.listdir(omni.project) == ["chat.json"]
    assert omni.json("ls", "--all") == []


def test_blocks_that_omni_cannot_show_reach_the_engine_of_their_form_and_stay_in_the_file(omni):
    linked = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    before = [
        {"role": "user", "content": [linked, {"type": "text", "text": "alfa"}]},
        {"role": "assistant", "content": [search, found, {"type": "text", "text": "bravo"}]},
    ]
    path = omni.project / "chat.json"
    path.write_text(json.dumps({"system": "Be brief.", "messages": before}))
    assert omni("-F", path, "-m", "charlie", "-e", "claude") == "echo: charlie"
    sent = [block for each in omni.model.last.body["messages"] for block in each["content"]]
    assert search in sent and found in sent
    assert sent[0]["text"].startswith("[Left out: the image at")
    assert "may not get it" in omni.run("-F", path, "-m", "delta", "-e", "codex").stderr
    assert omni.model.last.texts == ["alfa", "bravo", "charlie", "echo: charlie", "delta"]
    assert json.loads(path.read_text())["messages"][:2] == before
