"""The daemon inside a test's own process, with engines that have no program behind them."""

from contextlib import asynccontextmanager

import trio

from omni_daemon.engines.base import Adapter, Engine
from omni_daemon.engines.events import Ended, Jobs, Said
from omni_daemon.features.caller import Caller
from omni_daemon.servers.dispatch import dispatch
from omni_protocol.messages import Message, Text, ToolCall, ToolResult
from omni_protocol.requests.inbox import Decide
from omni_protocol.requests.send import Send
from omni_protocol.requests.set import Set
from omni_protocol.requests.show import Show
from omni_protocol.settings import Settings
from omni_protocol.views import EngineCommand, Job, Menu, Model

JOB = Job(id="j1", kind="command", description="sleep 600")
MENU = Menu(commands=(EngineCommand(name="/review"),), models=(Model(name="large"),))


async def eventually(condition):
    with trio.fail_after(30):
        while not (value := condition()):
            await trio.sleep(0.002)
    return value


class FakeEngine(Engine):
    def __init__(self, launch, emit, controls):
        self.launch, self.emit = launch, emit
        self.memory, self.prompts = [], []
        self.answers, self.steers = [], {}
        self.is_open = True
        self.controls = controls
        """The names of the live controls that work."""

    async def load(self, context, cache_key):
        self.memory += [message.text for message in context]

    async def send(self, prompt):
        self.memory.append(prompt.text)
        self.prompts.append(prompt.text)

    async def answer(self, asked_id, answer):
        self.answers.append(answer)

    async def steer(self, message):
        if "steer" in self.controls:
            self.steers[message.id] = message.text
        return "steer" in self.controls

    async def take_back(self, message_id):
        return self.steers.pop(message_id, None) is not None

    async def set_mode(self, launch):
        if "set_mode" in self.controls:
            self.launch = launch
        return "set_mode" in self.controls

    async def menu(self):
        return MENU

    async def call_tool(self, call_id="c1"):
        await self.emit(Said(Message("assistant", (ToolCall(call_id, "Bash", {}),))))

    async def end_tool(self, call_id="c1"):
        await self.emit(Said(Message("tool", (ToolResult(call_id, (Text("output"),)),))))

    async def interrupt(self):
        await self.emit(Ended(sound="interrupt" in self.controls))

    async def configure(self, launch):
        if "configure" in self.controls:
            self.launch = launch
        return "configure" in self.controls

    async def reload(self, context):
        if "reload" in self.controls:
            self.memory = [message.text for message in context]
        return "reload" in self.controls

    async def retire(self):
        return "retire" in self.controls

    async def stop_job(self, job_id):
        await self.emit(Jobs(()))
        return True

    async def reply(self, text):
        self.memory.append(text)
        await self.emit(Said(Message("assistant", (Text(text),))))
        await self.emit(Ended())


class FakeAdapter(Adapter):
    kind = "demo"
    permission_modes = ("read-only", "plan", "ask", "edits", "all")

    def __init__(self):
        self.engines, self.controls = [], set()

    def window(self, model):
        return 10**9

    def settings_files(self, launch):
        return [f"{launch.cwd}/login"]

    @asynccontextmanager
    async def open(self, launch, scratch, emit):
        self.engines.append(engine := FakeEngine(launch, emit, self.controls))
        try:
            yield engine
        finally:
            engine.is_open = False


class InProcess:
    def __init__(self, daemon, adapter, folder):
        self.daemon, self.engines, self._folder = daemon, adapter.engines, folder
        self.controls = adapter.controls
        self.id = None
        """The session of the last send."""

    def configure(self, text):
        (self._folder / "config.toml").write_text(text)

    async def call(self, request, env=None):
        caller = Caller("test", cwd=str(self._folder), env=env or {})
        return await dispatch(self.daemon, caller, request)

    @property
    def live(self):
        return self.daemon.session(self.id)

    @property
    def session(self):
        return self.daemon.record(self.id).session

    async def texts(self):
        shown = await self.call(Show(session=self.id, last=None))
        return [message.text for message in shown.messages]

    async def set_mode(self, mode):
        return await self.call(Set(session=self.id, settings=Settings(permissions=mode)))

    async def decide(self, answer):
        """Answers the one request that waits, and returns what the engine is given."""
        [item], engine = self.live.turn.requests, self.engines[-1]
        count = len(engine.answers)
        await self.call(Decide(id=item.id, answer=answer))
        return (await eventually(lambda: engine.answers[count:]))[0]

    async def send(self, text, new=False, env=None, **fields):
        session = None if new else self.id
        request = Send(text=text, session=session, settings=Settings(engine="demo"), **fields)
        accepted = await self.call(request, env)
        self.id = accepted.session.id
        return accepted

    async def prompted(self, text):
        """Waits for the engine that has just been given this prompt."""
        return await eventually(
            lambda: next((e for e in self.engines if e.is_open and e.prompts[-1:] == [text]), None)
        )

    async def begin(self, text, **fields):
        await self.send(text, **fields)
        return await self.prompted(text)

    async def rest(self):
        await eventually(lambda: self.live.turn is None)

    async def turn(self, text, **fields):
        """Has a whole turn, and returns the engine that answered."""
        engine = await self.begin(text, **fields)
        await engine.reply(f"re: {text}")
        await self.rest()
        return engine
