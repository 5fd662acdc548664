"""Engines that are started ahead. Each turn is checked as in test_conformance.py."""

import json
from contextlib import suppress

import psutil
import pytest

from omni_daemon.engines.gemini.adapter import GeminiAdapter
from omni_protocol import events
from omni_protocol.requests.daemon import GetStatus
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.rerun import PrepareRerun
from omni_protocol.requests.send import Send
from omni_protocol.requests.undo import Undo
from omni_protocol.settings import Settings
from tests.support.driver import launch_for
from tests.support.omni import eventually, is_alive, until
from tests.support.talk import AGENTS, Talk

pytestmark = pytest.mark.spares

INSTRUCTIONS = {"claude": "CLAUDE.md", "codex": "AGENTS.md", "gemini": "GEMINI.md"}


class Engines:
    """Tracks the daemon's engines, each by the process id of its keeper."""

    def __init__(self, omni):
        self.omni, self.known = omni, set()

    def alive(self):
        return {each.pid for each in psutil.Process(self.omni.pid).children() if is_alive(each.pid)}

    def next(self):
        """Waits for engines that were not there at the last call."""
        new = eventually(lambda: self.alive() - self.known, "a spare")
        self.known |= new
        return new

    def serving(self, talk):
        """Returns the engine in which the session runs its tools."""
        talk.say(f"RUN sh {self.omni.sealed.root}/lineage.sh")
        return self.alive() & set(map(int, (self.omni.sealed.root / "lineage").read_text().split()))


@pytest.fixture
def engines(omni):
    (omni.sealed.root / "lineage.sh").write_text(
        f"exec > {omni.sealed.root}/lineage; pid=$$\n"
        "while [ $pid -gt 1 ]; do\n"
        "echo $pid; pid=$(awk '/^PPid/ {print $2}' /proc/$pid/status); done"
    )
    return Engines(omni)


def start_afresh(talk, engine, text):
    accepted = talk.daemon.call(
        Send(text=text, new=True, settings=Settings(engine=engine, permissions="all"), follow=True)
    )
    talk.id = accepted.session.id
    talk.end(accepted)


def with_blank_spare(omni, engines, engine):
    """Returns a session of one turn, and the spare that was started after it."""
    talk = Talk(omni, engine, permissions="all")
    talk.say("alfa")
    engines.known |= engines.serving(talk)
    return talk, engines.next()


@pytest.mark.parametrize("engine", AGENTS)
@pytest.mark.slow
def test_the_blank_spare_serves_a_rerun_and_a_new_session(omni, engines, engine):
    talk, blank = with_blank_spare(omni, engines, engine)
    talk.rerun(talk.id, 1, "bravo")
    assert talk.heard("alfa", "lineage") == ["alfa"]
    assert engines.serving(talk) == blank

    blank = engines.next()
    start_afresh(talk, engine, "charlie")
    assert talk.heard("alfa", "bravo") == []
    assert engines.serving(talk) == blank


@pytest.mark.parametrize("engine", AGENTS)
@pytest.mark.slow
def test_the_blank_spare_runs_nothing_and_never_outdates_a_setting(omni, engines, engine):
    started, folder = omni.sealed.root / "started", omni.sealed.home / f".{engine}"
    settings = folder / ("config.toml" if engine == "codex" else "settings.json")
    own = settings.read_text() if settings.exists() else "{}"
    mark = f"echo >> {started}"
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": mark}]}]}

    def configure(word):
        folder.mkdir(exist_ok=True)
        if engine == "claude":
            settings.write_text(json.dumps({"language": word, "hooks": hooks}))
        elif engine == "codex":
            server = f'[mcp_servers.own]\ncommand = "sh"\nargs = ["-c", "{mark}"]'
            settings.write_text(f'developer_instructions = "{word}"\n{own}\n{server}')
        else:
            servers = {"own": {"command": "sh", "args": ["-c", mark]}}
            added = {"hooks": hooks, "mcpServers": servers, "context": {"fileName": word[:2]}}
            (folder / word[:2]).write_text(word)
            settings.write_text(json.dumps(json.loads(own) | added))

    configure("xylophone")
    talk, blank = with_blank_spare(omni, engines, engine)
    starts, requests = started.read_text(), len(omni.model.everything)
    assert starts
    wait_until_parked(blank)
    assert (started.read_text(), len(omni.model.everything)) == (starts, requests)

    configure("zither")
    start_afresh(talk, engine, "bravo")
    assert talk.heard("xylophone", "zither") == ["zither"]
    eventually(lambda: not engines.alive() & blank, "the outdated spare to end")


def test_gemini_gets_no_blank_spare_if_it_has_an_extension(sealed):
    adapter = GeminiAdapter()
    assert adapter.is_inert_until_loaded(launch := launch_for(adapter, sealed))
    (sealed.home / ".gemini/extensions/mine").mkdir(parents=True)
    assert not adapter.is_inert_until_loaded(launch)


def wait_until_parked(keepers):
    """Waits until the engine has used the processor and then is idle for fifty polls."""
    (keeper,), seen = map(psutil.Process, keepers), []

    def is_quiet():
        with suppress(psutil.NoSuchProcess):
            seen.append(sum(each.cpu_times().user for each in keeper.children(recursive=True)))
        return len(seen) > 50 and 0 < seen[-50] >= seen[-1] - 0.01

    eventually(is_quiet, "the spare to finish starting")


@pytest.mark.parametrize("engine", AGENTS)
@pytest.mark.slow
def test_a_prepared_spare_serves_its_turn_unless_the_instructions_changed(omni, engines, engine):
    # As a wrapper, the engine gets no blank spare, so each new process here is a prepared one.
    # With its live controls it would be kept, and need none.
    omni.configure(tables=f'[engines.{engine}]\ncommand = ["{engine}"]\nlive_controls = false')
    talk = Talk(omni, engine, permissions="all")
    talk.say("alfa")  # Its first turn ever may write settings of its own.

    def assert_prepared(go_on=lambda: None):
        spare = engines.next()
        go_on()
        assert engines.serving(talk) == spare

    engines.next()
    talk.edit("edit 0\npick 1", {0: "bravo"})
    assert_prepared()
    assert talk.heard("echo: alfa", "bravo") == ["echo: alfa", "bravo"]

    talk.daemon.call(PrepareRerun(session=talk.id, message="1"))
    assert_prepared(lambda: talk.rerun(talk.id, 1, "charlie"))

    talk.begin("HANG")
    until(talk.daemon, events.Delta, lambda event: "w2" in event.text)
    talk.daemon.call(Interrupt(session=talk.id))
    assert_prepared()

    talk.daemon.call(Undo(session=talk.id))
    wait_until_parked(spare := engines.next())
    (omni.project / INSTRUCTIONS[engine]).write_text("Play the zither.")
    assert engines.serving(talk) != spare
    assert talk.heard("zither")


def test_new_prepares_an_engine_that_serves_no_other_session(omni, engines):
    omni.configure(tables='[engines.codex]\ncommand = ["codex"]')
    omni("send", "-e", "codex", "Its first start writes files of its own.")
    engines.next()
    talk = Talk(omni, "codex", permissions="all")
    spare, waiting = engines.next(), talk.id
    start_afresh(talk, "codex", "alfa")
    assert engines.serving(talk) != spare
    talk.id = waiting
    assert engines.serving(talk) == spare


@pytest.mark.slow
def test_at_the_limit_a_spare_takes_the_place_of_the_longest_unused_engine(omni, engines):
    omni.configure(top="max_engines = 5")
    talk, serving = Talk(omni, "codex"), []
    for _ in range(5):
        start_afresh(talk, "codex", "alfa")
        serving += engines.serving(talk)
    engines.known |= set(serving)
    spare = engines.next()
    eventually(lambda: not is_alive(serving[0]), "the oldest engine to end")
    start_afresh(talk, "codex", "bravo")
    assert engines.serving(talk) == spare
    assert all(map(is_alive, serving[2:]))


@pytest.mark.slow
def test_spares_are_few_and_go_with_a_cancelled_editor_or_when_idle(omni, engines):
    def count():
        return talk.daemon.call(GetStatus()).engines

    omni.configure(tables='[engines.claude]\ncommand = ["claude"]')
    talk = Talk(omni, "claude")
    talk.say("alfa")
    assert count() == 1
    editor = omni.connect()
    editor.call(PrepareRerun(session=talk.id, message="0"))
    assert count() == 2
    editor.close()
    eventually(lambda: count() == 1, "the editor's spare to end")

    for _ in range(5):
        Talk(omni, "claude")
    eventually(lambda: count() == 3, "all but two spares to end")

    omni("daemon", "stop")
    omni.configure(top="idle_seconds = 5")
    talk = Talk(omni, "claude")
    talk.say("bravo")
    eventually(lambda: count() == 2, "the blank spare")
    eventually(lambda: count() == 0, "the release")
    assert not engines.alive()
    assert not list((omni.home / "engines").iterdir())
    assert len(omni.model.requests) == 2
