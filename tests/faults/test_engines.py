"""Engines that die, hang, flood or print garbage, and providers that cannot be reached."""

import json
import socket
import sys

import psutil
import pytest
import trio

from omni_daemon.engines import events as heard
from omni_daemon.runtime.watchdog import Watchdog
from omni_protocol import events, limits
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, ToolCall, ToolResult
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.send import Send
from omni_protocol.settings import Settings
from tests.support import mangling
from tests.support.omni import eventually, until

KINDS = ["claude", "codex", "gemini", "acp"]


def install(omni, kind, *command):
    table = f'[engines.odd]\nkind = "{kind}"\ncommand = {json.dumps(command)}'
    omni.configure(tables=table)


def send(daemon, text, **settings):
    request = Send(text=text, new=True, follow=True, settings=Settings(engine="odd", **settings))
    return daemon.call(request).session.id


def programs_below(omni):
    return psutil.Process(omni.pid).children(recursive=True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_program_that_is_no_engine_gets_a_clear_error(omni, bystander, kind):
    daemon = omni.connect()
    for script, complaint in {
        "echo out of cheese >&2; exit 7": "exited with status 7: out of cheese",
        "head -c 200000 /dev/urandom; echo '[]'; echo '{}'": "exited with status 0",
        "cat /dev/zero": "over 128 MiB",
    }.items():
        install(omni, kind, "sh", "-c", script)
        session = send(daemon, "keep me")
        outcome = until(daemon, events.TurnEnded).outcome
        assert outcome.status == "failed"
        assert complaint in outcome.problem.message
        assert omni.texts(session) == ["keep me"]
        assert not programs_below(omni)
    assert psutil.Process(omni.pid).memory_info().rss < limits.FRAME_BYTES


@pytest.mark.parametrize("script", ["trap '' TERM; sleep 600", "yes '{}'", "yes >&2"])
def test_one_that_hangs_or_babbles_can_be_interrupted(omni, bystander, script):
    daemon = omni.connect()
    install(omni, "codex", "sh", "-c", f"touch started; {script}")
    session = send(daemon, "hello")
    eventually((omni.project / "started").exists)
    assert omni("send", "--new", "meanwhile") == "echo: meanwhile"
    assert daemon.call(Interrupt(session=session)).session.status == "stopped"
    assert not programs_below(omni)


@pytest.mark.slow
def test_a_huge_line_split_inside_a_character_is_read_while_stderr_floods(omni, bystander):
    writer = f"""
import os, subprocess, sys
subprocess.Popen(["head", "-c", "50000000", "/dev/zero"], stdout=2)
for line in subprocess.Popen(["claude", *sys.argv[1:]], stdout=subprocess.PIPE).stdout:
    line = line.replace(b"MARK" + b"ED", "é".encode() * {10 * limits.MIB})
    middle = line.find("é".encode()) + 1
    for piece in (line[:middle], line[middle:]):
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()
"""
    install(omni, "claude", sys.executable, "-c", writer)
    daemon = omni.connect()
    session = send(daemon, "RUN printf MARK; printf ED THEN done", permissions="all")
    assert until(daemon, events.TurnEnded).outcome.status == "idle"
    assert omni.texts(session, "2") == ["é" * 10 * limits.MIB]


@pytest.mark.parametrize(
    ("kind", "seeds"), [("claude", 4), ("codex", 4), ("gemini", 1), ("acp", 1)]
)
@pytest.mark.slow
def test_damaged_events_never_reach_a_bug(omni, bystander, kind, seeds):
    command = ["opencode", "acp"] if kind == "acp" else [kind]
    daemon = omni.connect()
    for seed in range(seeds):
        install(omni, kind, sys.executable, mangling.__file__, str(seed), *command)
        session = send(
            daemon, "THINK RUN echo one ;; WRITE a.txt two THEN FAST 3", permissions="all"
        )
        # A damaged event may leave the turn waiting for good.
        while (event := daemon.next_event(6)) and not isinstance(event, events.TurnEnded):
            pass
        problem = daemon.call(Interrupt(session=session)).session.problem
        assert not problem or problem.kind != "internal", (seed, problem, omni.log())
        assert omni("rerun", session, "-1", "elsewhere", "-e", "chat") == "echo: elsewhere"


@pytest.mark.parametrize("engine", ["claude", "chat"])
def test_an_unreachable_provider_fails_the_turn_and_retry_goes_on(omni, bystander, engine):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        table = f'[engines.odd]\nkind = "{engine}"\nbase_url = "{url}"\n'
        omni.configure(tables=table + 'model = "any"' * (engine == "chat"))
        env = {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_MAX_RETRIES": "1"}
        said = omni.fails("send", "--new", "-e", "odd", "hello", env=env)
    assert "connect" in said.lower()
    assert "omni retry" in said
    assert omni("retry", "-e", engine) == "echo: hello"


async def test_silence_ends_a_turn_unless_a_tool_is_running(autojump_clock):
    vigil, told = Watchdog(is_asking=lambda: False), []
    vigil.hear(heard.Said(Message("assistant", (ToolCall("1", "Bash", {}),))))
    with trio.move_on_after(10 * limits.SILENT_SECONDS):
        await vigil.run(told.append)
    assert told == []
    vigil.hear(heard.Said(Message("tool", (ToolResult("1", ()),))))
    with pytest.raises(OmniError, match="said nothing for 60 minutes"):
        await vigil.run(told.append)
    assert "omni interrupt" in told[0]


def test_an_endless_reply_is_cut_off():
    vigil, delta = Watchdog(is_asking=lambda: False), heard.Delta("text", "x" * limits.MIB)
    for _ in range(limits.TEXT_BYTES // limits.MIB):
        vigil.hear(delta)
    with pytest.raises(OmniError, match="over 16 MiB"):
        vigil.hear(delta)
