"""Random conversations on the real engines, where each request must equal `omni context`.

`OMNI_TEST_SEEDS=20` runs that many on each engine, and makes them longer.
"""

import os
import random
from itertools import count

import psutil
import pytest

from omni_protocol import events
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.set import Set
from omni_protocol.requests.undo import Redo, Undo
from omni_protocol.settings import Settings
from tests.support.jobs import LASTING, lasting_process
from tests.support.omni import eventually, is_alive, until
from tests.support.talk import AGENTS, Talk

SEEDS = int(os.environ.get("OMNI_TEST_SEEDS", "1"))
MODELS = {
    "claude": ["opus", "sonnet"],
    "codex": ["gpt-6.3-astra", "gpt-6.2-sol"],
    "gemini": ["flash", "pro"],
}


class Person:
    """Each step disturbs the engine in one way."""

    def __init__(self, omni, engine, seed):
        self.talk = Talk(omni, engine, permissions="all", model=MODELS[engine][0])
        self.engine, self.dice, self._numbers = engine, random.Random(f"{engine} {seed}"), count()

    def word(self):
        return f"word{next(self._numbers)}"

    def say(self):
        one, other = self.word(), self.word()
        calls = f"RUN echo {one}", f"THINK RUN echo {one} ;; RUN echo {other}"
        self.talk.say(self.dice.choice([one, f"THINK {one}", *calls]))

    def _call(self, request, **fields):
        return self.talk.daemon.call(request(session=self.talk.id, **fields))

    def _begin_reply(self):
        before = self.dice.choice(["", "THINK ", f"RUN echo {self.word()} THEN "])
        self.talk.begin(f"{before}HANG")
        until(self.talk.daemon, events.Delta, lambda event: "w2" in event.text)

    def interrupt_a_reply(self):
        self._begin_reply()
        self._call(Interrupt)

    def interrupt_a_tool(self):
        mark = self.talk.omni.project / self.word()
        self.talk.begin(f"RUN touch {mark}; sleep 300")
        eventually(mark.exists, "the tool to start")
        self._call(Interrupt)

    def retract(self):
        self._begin_reply()
        self._call(Interrupt, retract=True)

    def send_now(self):
        self._begin_reply()
        self.talk.say(self.word(), now=True)

    def fail(self):
        before = self.dice.choice(["", f"RUN echo {self.word()} THEN "])
        self.talk.say(f"{before}FAIL {self.dice.choice([400, 429])}", status="failed")

    def undo(self):
        self._call(Undo)

    def undo_twice_and_redo(self):
        self.say()
        for request in (Undo, Undo, Redo):
            self._call(request)

    def edit_the_last_turn(self):
        messages = self.talk.shown().messages
        prompt = max(message.index for message in messages if message.role == "user")
        self._edit(self.dice.choice([prompt, len(messages) - 1]), "edit")

    def edit_anywhere(self):
        spoken = [m for m in self.talk.shown().messages if m.text and m.role != "tool"]
        self._edit(self.dice.choice(spoken).index, self.dice.choice(["edit", "drop"]))

    def _edit(self, index, verb):
        indexes = range(len(self.talk.shown().messages))
        plan = "\n".join(f"{verb if each == index else 'pick'} {each}" for each in indexes)
        self.talk.edit(plan, {index: self.word()} if verb == "edit" else {})

    def replace_everywhere(self):
        self.talk.say(f"THINK RUN echo {(word := self.word())}.")
        self.talk.edit(f"replace {word}. {self.word()}")
        assert f"{word}." not in repr(self.talk.shown().messages)

    def add_messages(self):
        """Inserts a prompt, copies a whole turn with its tool call, and supplies a result."""
        first = len(self.talk.shown().messages)
        self.talk.say(f"RUN echo {self.word()}")
        last = len(self.talk.shown().messages) - 1
        inserted = [f"insert [{role}] {self.word()}" for role in ("user", "tool", "assistant")]
        self.dice.shuffle(inserted)
        self.talk.edit("\n".join([f"pick 0-{last}", *inserted, f"pick .:{first}-{last}"]))

    def clear(self):
        self.talk.clear()

    def change_mode(self):
        self._call(Set, settings=Settings(permissions="edits"))
        self.talk.say(self.word())
        self._call(Set, settings=Settings(permissions="all"))

    def change_model(self):
        self._change("model", MODELS[self.engine])

    def change_thinking(self):
        if self.engine == "gemini":  # It has no thinking levels.
            self.change_model()
        else:
            self._change("thinking", ["low", "high"])

    def _change(self, name, values):
        present = getattr(self.talk.shown().session, name)
        other = self.dice.choice([value for value in values if value != present])
        self._call(Set, settings=Settings(**{name: other}))


ALWAYS_LIVE = [
    Person.interrupt_a_reply,
    Person.interrupt_a_tool,
    Person.retract,
    Person.send_now,
    Person.fail,
    Person.undo,
    Person.edit_the_last_turn,
    Person.change_mode,
    Person.change_model,
    Person.change_thinking,
]
# These may bring back signed reasoning or a long history, which not every engine can be fed.
STEPS = [*ALWAYS_LIVE, Person.undo_twice_and_redo, Person.edit_anywhere, Person.clear]
STEPS += [Person.replace_everywhere, Person.add_messages]


def keepers(omni):
    return {child.pid for child in psutil.Process(omni.pid).children() if is_alive(child.pid)}


def converse(omni, engine, seed, length, live_controls):
    """Yields each step once the next request is checked, and whether the engine was kept."""
    table = f"[engines.{engine}]\nlive_controls = {str(live_controls).lower()}"
    omni.configure(tables=table)
    person = Person(omni, engine, seed)
    job = None
    if live_controls and seed % 2 == 0:
        person.talk.say(f"JOB {LASTING}")
        job = lasting_process(omni)
    person.say()
    for step in person.dice.sample(STEPS * -(-length // len(STEPS)), length):
        print(step.__name__)
        before = keepers(omni)
        step(person)
        person.say()
        assert job is None or is_alive(job), "the job has ended"
        yield step, keepers(omni) <= before


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("engine", AGENTS)
@pytest.mark.every_engine
def test_a_kept_engine_sends_the_context(omni, engine, seed):
    length = len(STEPS) * (2 if SEEDS > 1 else 1)
    steps = converse(omni, engine, seed, length, live_controls=True)
    replaced_after = [step for step, was_kept in steps if not was_kept]
    assert [step.__name__ for step in replaced_after if step in ALWAYS_LIVE] == []


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("engine", AGENTS)
@pytest.mark.slow
def test_a_replaced_engine_sends_the_context(omni, engine, seed):
    steps = converse(omni, engine, seed, 8 if SEEDS > 1 else 2, live_controls=False)
    kept_after = [step for step, was_kept in steps if was_kept]
    assert [step.__name__ for step in kept_after if step in ALWAYS_LIVE] == []
