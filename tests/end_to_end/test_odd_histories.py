"""No random history is refused by any API, on its way through the daemon and the real engines.

`OMNI_TEST_SEEDS=20` runs that many seeds, with more histories in each.
One engine process takes all the histories of a seed.
"""

import os

import pytest

from omni_daemon.engines.registry import VENDORS
from omni_daemon.formats import omni as export
from omni_daemon.mock_model import CHAT_SERVERS
from omni_protocol.requests.import_ import Import
from omni_protocol.requests.set import Set
from omni_protocol.requests.undo import Undo
from omni_protocol.settings import Settings
from tests.support.messages import prompt
from tests.support.odd_histories import OddHistories
from tests.support.pi import PI, install_pi
from tests.support.talk import AGENTS, Talk

SEEDS = int(os.environ.get("OMNI_TEST_SEEDS", "1"))
HISTORIES = 12 if SEEDS > 1 else 4
ENGINES = [PI if name == "pi" else name for name in VENDORS]


class OddTalk(Talk):
    """One imported session holds all the histories, and an edit picks out each in turn."""

    def __init__(self, omni, engine, seed, **settings):
        super().__init__(omni, engine)
        self.odd = OddHistories(f"{engine} {omni.model.chat_server} {seed}")
        self._spans, entries, start = [], [], 0
        for _ in range(HISTORIES):
            history, mark = self.odd.history(), self.odd.word()
            history.insert(place := self.odd.dice.randrange(len(history)), prompt(mark))
            entries += history
            self._spans.append((range(start, start + len(history)), start + place, mark))
            start += len(history)
        entries.append(prompt("No edit keeps this."))
        adds = [(place, True) for place in range(len(entries))]
        revision = export.Revision(kind="start", summary="", actor="test", time=0, adds=adds)
        with (path := omni.sealed.root / "odd.json").open("wb") as file:
            export.write(file, export.About(), export.Log([revision], 0), entries)
        request = Import(files=(str(path),), settings=Settings(engine=engine, **settings))
        self.id = self.daemon.call(request).files[0].session
        self._entries = entries

    def histories(self):
        """Makes each history the context, edited or not, and yields a word that is in it."""
        dice = self.odd.dice
        for span, marked, mark in self._spans:
            # Reasoning is sent only if the messages before it stay.
            keeps_earlier = dice.random() < 0.3
            verbs = dice.choice([["pick"], ["pick"] * 4 + ["drop", "trim", "edit"]])
            lines, texts = [], {}
            for index in range(len(self._entries)):
                verb, role = "pick" if keeps_earlier and index < span.start else "drop", ""
                if index in span:
                    verb = "pick" if index == marked else dice.choice(verbs)
                if verb == "edit":
                    texts[index] = self.odd.word()
                    role = dice.choice(["", "[user]", "[assistant]"])
                lines.append(f"{verb} {index} {role}")
            self.edit("\n".join(lines), texts)
            yield mark
            while self.shown().messages[-1].id != self._entries[-1].id:
                self.daemon.call(Undo(session=self.id))


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.every_engine
def test_no_history_is_refused_by_a_vendors_api(omni, engine, seed):
    install_pi(omni.sealed.bin)
    talk = OddTalk(omni, engine, seed)
    for mark in talk.histories():
        talk.say("THINK")
        talk.say("next")
        assert omni.model.refusals == []
        assert talk.heard(mark)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.slow
def test_every_history_reaches_every_kind_of_chat_server(omni, seed):
    """A server tells its rules only by refusing, so what counts is that the turn succeeds."""
    for name, server in CHAT_SERVERS.items():
        omni.model.chat_server, omni.model.window = server, 100_000
        talk = OddTalk(omni, "chat", seed, model=name)
        for mark in talk.histories():
            talk.say("next")
            assert talk.heard(mark), name


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.slow
def test_no_engine_is_refused_what_the_others_have_said(omni, seed):
    talk = OddTalk(omni, "chat", seed, permissions="all")
    order = talk.odd.dice.sample(AGENTS, len(AGENTS))
    for engine in order * 2 if SEEDS > 1 else ["claude", "codex", "claude"]:
        talk.daemon.call(Set(session=talk.id, settings=Settings(engine=engine)))
        talk.say(f"THINK RUN echo {talk.odd.word()} ;; RUN false THEN THINK")
        assert omni.model.refusals == []
