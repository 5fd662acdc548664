"""Random operations through the real dispatcher and store, against plain lists."""

import itertools
import random
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import pytest
import trio

from omni_daemon.engines import registry
from omni_daemon.engines.base import Adapter, Engine
from omni_daemon.engines.events import Delta, Ended, Said
from omni_daemon.features.caller import Caller
from omni_daemon.history.pairing import INTERRUPTED, REMOVED, SUPPLIED
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.servers.dispatch import dispatch
from omni_daemon.store.database import Database
from omni_daemon.system.config import ConfigFile
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Text, Thinking, ToolCall, ToolResult
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.new import New
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.send import Send
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Redo, Undo
from omni_protocol.settings import Settings

CLEAR = ("clear", "", ())


def plain(message):
    """A message as the list model holds it: role, text, and the ids of its calls or its call."""
    ids = [
        p.id if isinstance(p, ToolCall) else p.call_id
        for p in message.parts
        if isinstance(p, ToolCall | ToolResult)
    ]
    ids = [SUPPLIED if each.startswith(SUPPLIED) else each for each in ids]
    return message.role, message.text, tuple(ids)


def context_of(history):
    start = max((at + 1 for at, item in enumerate(history) if item == CLEAR), default=0)
    items, context = history[start:], []
    for role, text, ids in items:
        if ids == (SUPPLIED,):
            context += [("assistant", "", ids), ("tool", text, ids)]
        elif role != "tool":
            results = [item for item in items if item[0] == "tool" and item[2][0] in ids]
            missing = [("tool", REMOVED, (i,)) for i in ids if (i,) not in [r[2] for r in results]]
            context += [(role, text, ids), *results, *missing]
    return context


class Recorder(Adapter):
    """Plays the replies it is handed, and notes what it remembered at each prompt."""

    kind = "demo"

    def __init__(self):
        self.replies, self.stalls, self.requests = [], False, []
        self.played = trio.Event()
        self.replayed = []
        """The replies for each turn of a replay."""

    def window(self, model):
        return 10**9

    @asynccontextmanager
    async def open(self, launch, scratch, emit):
        adapter, memory = self, []

        class Recording(Engine):
            async def load(self, context, cache_key):
                memory.extend(context)

            async def send(self, prompt):
                memory.append(prompt)
                adapter.requests.append(list(memory))
                for reply in adapter.replayed.pop(0) if adapter.replayed else adapter.replies:
                    if isinstance(reply, str):
                        await emit(Delta("text", reply))
                        continue
                    if reply.role == "assistant":
                        seal = Thinking("hm", repr([plain(message) for message in memory]))
                        reply = Message("assistant", (seal, *reply.parts), engine="demo")
                    memory.append(reply)
                    await emit(Said(reply))
                adapter.played.set()
                if not adapter.stalls:
                    await emit(Ended())

            async def answer(self, asked_id, answer):
                raise AssertionError("it asks nothing")

            async def interrupt(self):
                await emit(Ended())

        yield Recording()


@dataclass
class Listed:
    history: list
    past: list = field(default_factory=list)
    future: list = field(default_factory=list)

    def become(self, history):
        self.past.append(self.history)
        self.history, self.future = history, []

    @property
    def messages(self):
        return [item for item in self.history if item != CLEAR]

    def place_of(self, index):
        return [at for at, item in enumerate(self.history) if item != CLEAR][index]


def check_request(request, expected):
    assert list(map(plain, request)) == expected
    for at, message in enumerate(request):
        if isinstance(seal := message.parts[0], Thinking):
            assert seal.signature == repr(list(map(plain, request[:at])))


class Game:
    def __init__(self, daemon, engine, cwd, seed):
        self.daemon, self.engine, self.random = daemon, engine, random.Random(seed)
        self.caller = Caller("test", cwd=cwd, env={})
        self.words = (f"w{number}" for number in itertools.count())
        self.sessions = {}

    async def call(self, request):
        return await dispatch(self.daemon, self.caller, request)

    async def turn(self, listed, make_request):
        prompt = next(self.words)
        calls = [next(self.words) for _ in range(self.random.choice([0, 0, 1, 2]))]
        replies = [
            Message(
                "assistant", (Text(next(self.words)), *(ToolCall(i, "tool", {}) for i in calls))
            )
        ]
        replies += [Message("tool", (ToolResult(i, (Text(next(self.words)),)),)) for i in calls]
        added = [("user", prompt, ()), *map(plain, replies)]
        self.engine.stalls = self.random.random() < 0.25
        if self.engine.stalls and calls:
            replies.pop()
            added[-1] = ("tool", INTERRUPTED, (calls[-1],))
        elif self.engine.stalls:
            replies = [replies[0].text]
        self.engine.replies, self.engine.played = replies, trio.Event()

        session = (await self.call(make_request(prompt))).session.id
        turn = self.daemon.turn_of(session)
        await self.engine.played.wait()
        if self.engine.stalls:
            await self.call(Interrupt(session=session))
        await turn.wait()

        check_request(self.engine.requests[-1], [*context_of(listed.history), added[0]])
        listed.become(listed.history + added)
        self.sessions[session] = listed

    async def send(self, session, listed):
        await self.turn(listed, lambda prompt: Send(text=prompt, session=session))

    async def clear(self, session, listed):
        await self.call(Send(text="/clear", session=session))
        listed.become([*listed.history, CLEAR])

    async def rerun(self, session, listed):
        if listed.messages:
            index = self.random.randrange(len(listed.messages))
            end = listed.place_of(index)
            if listed.history[end][0] != "user":
                end += 1
                while end < len(listed.history) and listed.history[end][0] == "tool":
                    end += 1
            await self.turn(
                Listed(listed.history[:end]),
                lambda text: Rerun(session=session, message=str(index), text=text),
            )

    async def edit(self, session, listed):
        if not listed.messages:
            return
        lines = [f"pick {index}" for index in range(len(listed.messages))]
        index, history, texts = self.random.randrange(len(lines)), list(listed.history), {}
        place = listed.place_of(index)
        role, _, ids = history[place]
        match self.random.choice(["drop", "edit", "role", "swap", "tool", "insert", "pick"]):
            case "drop":
                lines[index] = f"drop {index}"
                del history[place]
            case "edit":
                lines[index], texts[index] = f"edit {index}", next(self.words)
                history[place] = (role, texts[index], ids)
            case "role":
                other = "assistant" if role == "user" else "user"
                lines[index] = f"edit {index} [{other}]"
                history[place] = (other, history[place][1], ())
            case "tool" if role != "tool":
                lines[index] = f"edit {index} [tool]"
                history[place] = ("tool", history[place][1], (SUPPLIED,))
            case "insert" if role != "tool":
                new_role, word = self.random.choice(["user", "assistant"]), next(self.words)
                lines.insert(index, f"insert [{new_role}] {word}")
                history.insert(place, (new_role, word, ()))
            case "pick" if role != "tool":
                other, source = self.random.choice(list(self.sessions.items()))
                # Copied calls would share their ids with the originals, which lists cannot pair.
                plain_ones = [at for at, item in enumerate(source.messages) if not item[2]]
                if plain_ones:
                    picked = self.random.choice(plain_ones)
                    lines.insert(index, f"pick {other}:{picked}")
                    history.insert(place, source.messages[picked])
            case "swap" if index:
                lines[index - 1], lines[index] = lines[index], lines[index - 1]
                before = listed.place_of(index - 1)
                history[before], history[place] = history[place], history[before]
        made = {SUPPLIED, *(i for role, _, ids in history if role == "assistant" for i in ids)}
        history = [item for item in history if item[0] != "tool" or item[2][0] in made]
        try:
            await self.call(ApplyPlan(target=Target(session), plan="\n".join(lines), texts=texts))
        except OmniError as error:
            assert "directly follow its call" in str(error) or "cross a /clear" in str(error)
        else:
            if history != listed.history:
                listed.become(history)

    async def replay(self, session, listed):
        """Replays some prompts with a plan, or all from one of them on in a fork."""
        prompts = [index for index, item in enumerate(listed.messages) if item[0] == "user"]
        if not prompts:
            return
        if self.random.random() < 0.5:
            chosen = self.random.sample(prompts, min(len(prompts), 2))
            verbs = ("replay" if i in chosen else "pick" for i in range(len(listed.messages)))
            plan = "\n".join(f"{verb} {index}" for index, verb in enumerate(verbs))
            request, target = ApplyPlan(target=Target(session), plan=plan), listed
        else:
            chosen = prompts[-self.random.randint(1, 3) :]
            request = Rerun(session=session, message=str(chosen[0]), replay=True)
            target = Listed(listed.history[: listed.place_of(chosen[0])])
        places, history, expected, is_given_up = {*map(listed.place_of, chosen)}, [], [], False
        for at, item in enumerate(listed.history):
            is_given_up = at in places if item[0] == "user" else is_given_up
            if at in places:
                expected.append([*context_of(history), item])
                reply = Message("assistant", (Text(next(self.words)),))
                self.engine.replayed.append([reply])
                history += [item, plain(reply)]
            elif item == CLEAR or not is_given_up:
                history.append(item)
        self.engine.stalls = False
        started = await self.call(request)
        session = session if target is listed else started.session.id
        while (turn := self.daemon.turn_of(session)) and self.daemon.record(session).in_turn:
            await turn.wait()
        for sent, wanted in zip(self.engine.requests[-len(expected) :], expected, strict=True):
            check_request(sent, wanted)
        target.become(history)
        self.sessions[session] = target

    async def replace(self, session, listed):
        old, new = str(self.random.randrange(10)), self.random.choice(["x", "yy"])
        await self.call(ApplyPlan(target=Target(session), plan=f"replace {old} {new}"))
        history = [(role, text.replace(old, new), ids) for role, text, ids in listed.history]
        if history != listed.history:
            listed.become(history)

    async def undo(self, session, listed):
        await self.step(Undo(session=session), listed, listed.past, listed.future)

    async def redo(self, session, listed):
        await self.step(Redo(session=session), listed, listed.future, listed.past)

    async def step(self, request, listed, source, destination):
        if not source:
            with pytest.raises(OmniError, match="nothing to"):
                await self.call(request)
            return
        await self.call(request)
        destination.append(listed.history)
        listed.history = source.pop()

    async def remove(self, session, listed):
        if len(self.sessions) > 2:
            await self.call(Remove(session=session))
            del self.sessions[session]

    async def play(self, moves):
        self.sessions[(await self.call(New(settings=Settings(engine="demo")))).session.id] = Listed(
            []
        )
        weighted = [self.send, self.edit] * 4 + [self.rerun, self.undo] * 2 + [self.replace]
        weighted.append(self.replay)
        for _ in range(moves):
            move = self.random.choice([*weighted, self.clear, self.redo, self.remove])
            await move(*self.random.choice(list(self.sessions.items())))
            for session, listed in self.sessions.items():
                shown = await self.call(Show(session=session, last=None))
                assert list(map(plain, shown.messages)) == listed.messages, move.__name__
                context = await self.call(GetContext(session=session))
                assert list(map(plain, context.messages)) == context_of(listed.history), (
                    move.__name__
                )


@pytest.mark.parametrize("seed", range(12))
async def test_any_sequence_of_operations_matches_the_list_model(
    tmp_path, monkeypatch, nursery, seed
):
    engine = Recorder()
    monkeypatch.setattr(registry, "adapter_for", lambda kind: engine)
    database = Database(str(tmp_path / "omni.db"))
    daemon = Daemon(nursery, ConfigFile(str(tmp_path / "config.toml")), database)
    await Game(daemon, engine, str(tmp_path), seed).play(moves=80)
    assert len(engine.requests) > 10
    await daemon.shut_down()
