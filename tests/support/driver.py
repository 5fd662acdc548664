"""Drives one adapter directly, with no daemon around it.

async with drive(ClaudeAdapter(), sealed, context, permissions="all") as driver:
    events = await driver.turn("RUN echo hi")
    assert model.last.items == flatten(driver.context[:-1])
"""

import math
from contextlib import asynccontextmanager

import trio

from omni_daemon.engines.base import Launch, Target
from omni_daemon.engines.events import Asked, Compacted, Ended, Expanded, Said, Steered
from omni_daemon.engines.scratch import new_scratch
from omni_daemon.history.expansions import with_expansions
from omni_daemon.system.config import EngineConfig
from omni_protocol.messages import Message, Text
from omni_protocol.settings import Answer
from tests.support.omni import PATIENCE


def launch_for(adapter, sealed, **changes):
    defaults = {
        "name": adapter.kind,
        "config": EngineConfig(kind=adapter.kind),
        "cwd": str(sealed.project),
        "env": sealed.env,
    }
    fields = defaults | changes
    return Launch(**{"trusted": adapter.trusts(fields["env"], fields["cwd"])} | fields)


@asynccontextmanager
async def drive(adapter, sealed, context=(), **changes):
    """Opens the engine and loads the adapted context, unless that is None.

    `changes` are fields of `Launch`.
    """
    emit, events = trio.open_memory_channel(math.inf)
    with new_scratch(sealed.root / "scratch") as scratch:
        launch = launch_for(adapter, sealed, **changes)
        async with adapter.open(launch, scratch, emit.send) as engine:
            driver = Driver(adapter, engine, events)
            if context is not None:
                await driver.load(context)
            yield driver


def of_type(kind, events):
    return [event for event in events if isinstance(event, kind)]


class Driver:
    def __init__(self, adapter, engine, events):
        self.adapter, self.engine, self._events = adapter, engine, events
        self.context = []
        """What was loaded, sent and said so far."""
        self.events = []
        """All that `until` has read."""

    async def load(self, context):
        self.context = list(self.adapter.adapt(context, Target()).messages)
        await self.engine.load(tuple(self.context), "0123456789ab")

    async def send(self, prompt):
        """Takes a message or its text."""
        if isinstance(prompt, str):
            prompt = Message("user", (Text(prompt),))
        self.context.append(prompt)
        await self.engine.send(prompt)

    async def until(self, kind=Ended, allow=None):
        """The next events, up to one of this kind. `allow` answers each request on the way."""
        start = len(self.events)
        with trio.move_on_after(PATIENCE):
            async for event in self._events:
                self.events.append(event)
                if isinstance(event, Said | Steered) and event.message:
                    self.context.append(event.message)
                elif isinstance(event, Expanded):
                    self.context = [
                        with_expansions(each, event.parts) if each.id == event.prompt_id else each
                        for each in self.context
                    ]
                elif isinstance(event, Compacted):
                    self.context = list(event.compaction.replacement)
                if isinstance(event, kind):
                    return self.events[start:]
                if isinstance(event, Asked) and allow is not None:
                    await self.answer(event, allow)
                elif isinstance(event, Asked | Ended):
                    break
        raise AssertionError(f"Expected {kind}, and got {self.events[start:]}")

    async def turn(self, prompt, allow=None):
        await self.send(prompt)
        return await self.until(Ended, allow)

    async def answer(self, asked, allow, **fields):
        await self.engine.answer(asked.id, Answer(allow, **fields))

    async def interrupt(self):
        """The rest of the turn's events."""
        await self.engine.interrupt()
        return await self.until(Ended)
