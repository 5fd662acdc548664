"""Plays a session's scenarios around one disturbance, and records what can be observed."""

import json
import re
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from omni_daemon.mock_model import Request
from omni_daemon.mock_model.script import Call, Say
from tests.differential.native import NATIVE
from tests.differential.scenarios import Prompt, SetThinking
from tests.differential.through_omni import ThroughOmni
from tests.support import codex, hooks
from tests.support.engines import seal
from tests.support.model import ControlledModel
from tests.support.omni import PATIENCE, eventually, running_omni
from tests.support.repository import Repository

_DATE = "2020-01-01T00:00:00Z"


@dataclass
class Step:
    prompt: str
    asked: int
    """How often the engine asked for permission."""
    requests: list[Request]
    is_after: bool
    """Whether it came after the disturbance."""


@dataclass
class Record:
    root: Path
    steps: list[Step] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    """The project's files at the end."""


class _Model(ControlledModel):
    """A sub-agent that works beside its parent answers only once that waits, so they never race."""

    def __init__(self):
        super().__init__()
        self.parent_waits = threading.Event()

    def _reply(self, request, pause):
        reply = super()._reply(request, pause)
        reply.input_tokens = 1000  # Engines quote it, so it must not follow the length of an id.
        if _is_to_sub_agent(request):
            reply.blocks = [Say(self._once_the_parent_waits())]
        elif Call("collaboration.wait_agent", {}) in reply.blocks:
            self.parent_waits.set()
        return reply

    def _once_the_parent_waits(self):
        self.parent_waits.wait(PATIENCE)
        yield "Done."


def _is_to_sub_agent(request):
    """Codex gives a sub-agent its task in a form that is not among the texts."""
    return not request.texts or request.texts[-1].startswith("The coordinator sent a message")


class Run:
    def __init__(self, session, sealed, model, driver):
        self.session, self.sealed, self.model, self.driver = session, sealed, model, driver
        self._record = Record(sealed.root)
        self._is_after = False
        self._repository = Repository(sealed.project, sealed.home)
        # The engines quote the commit's hash, which depends on its dates.
        self._repository.env |= {"GIT_AUTHOR_DATE": _DATE, "GIT_COMMITTER_DATE": _DATE}

    def play(self, disturb):
        self._set_up()
        self.driver.start()
        for scenario in self.session.scenarios:
            self._take(scenario.before)
        disturb(self)
        self._is_after = True
        for scenario in reversed(self.session.scenarios):
            self._take(scenario.after)
        self._record.files = self._files()
        return self._record

    @contextmanager
    def turn(self, text):
        ended = self.driver.turns
        self.driver.send(text)
        yield
        self.wait_until(lambda: self.driver.turns > ended)

    def say(self, text):
        with self.turn(text):
            pass

    def wait_until(self, condition):
        eventually(lambda: self.driver.listen() or condition())

    def meanwhile(self):
        self._repository.write(self._merged("meanwhile"))

    def _merged(self, name):
        tables = (getattr(scenario, name) for scenario in self.session.scenarios)
        return {key: value for table in tables for key, value in table.items()}

    def _set_up(self):
        self._repository.init().write({"README": "", **self._merged("files")})
        self._repository.commit()
        engine, settings = self.session.settings.engine, self._merged("settings")
        if engine == "codex":
            lines = (f"{key} = {json.dumps(value)}" for key, value in settings.items())
            codex.configure(self.sealed, top="\n".join(lines))
        else:
            if engine == "gemini":  # It lists its two built-in skills in a random order.
                settings["skills"] = {"disabled": ["antigravity-support"]}
            path = self.sealed.home / f".{engine}/settings.json"
            path.parent.mkdir(exist_ok=True)
            own = json.loads(path.read_text()) if path.exists() else {}
            path.write_text(json.dumps(own | settings))
        if commands := self._merged("hooks"):
            hooks.install(self.sealed, engine, commands, matcher="startup")

    def _take(self, steps):
        for step in steps:
            if isinstance(step, SetThinking):
                self.driver.set_thinking(step.level)
            else:
                self._prompt(step if isinstance(step, Prompt) else Prompt(step))

    def _prompt(self, prompt):
        text, asked, first = prompt.text, self.driver.asked, len(self.model.requests)
        if prompt.handle:
            results = (item.content for each in self.model.requests for item in each.items)
            text = text.replace("HANDLE", re.search(prompt.handle, "\n".join(results))[1])
        self.say(text)
        has_resumed = any(b"Resuming agent" in each.raw for each in self.model.requests[first:])
        if has_resumed and "SendMessage" in text:
            self._finish_sub_agent()
        requests = sorted(self.model.requests[first:], key=_is_to_sub_agent)
        step = Step(prompt.text, self.driver.asked - asked, requests, is_after=self._is_after)
        self._record.steps.append(step)

    def _finish_sub_agent(self):
        """Its end makes the engine start a turn."""
        ended = self.driver.turns
        self.model.parent_waits.set()
        self.wait_until(lambda: self.driver.turns > ended)

    def _files(self):
        project = self.sealed.project
        paths = (path for path in sorted(project.rglob("*")) if ".git" not in path.parts)
        return {str(p.relative_to(project)): p.read_text() for p in paths if p.is_file()}


def natively(session, disturb):
    with _Model() as model, seal(model.url) as sealed:
        driver = NATIVE[session.settings.engine](sealed, session.settings)
        with closing(driver):
            return Run(session, sealed, model, driver).play(disturb)


def through_omni(session, disturb):
    with _Model() as model, seal(model.url) as sealed, running_omni(sealed, model) as omni:
        return Run(session, sealed, model, ThroughOmni(omni, session.settings)).play(disturb)
