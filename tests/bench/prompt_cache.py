"""How much of a request a real server must read again, with the real CLIs on llama-server.

A server reuses what it has read for as long as a request begins as an earlier one did. So the
count is small only if omni and the engine rebuild a history byte for byte.
"""

import re
from contextlib import closing
from types import SimpleNamespace

from omni_protocol import events
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Send
from omni_protocol.settings import Settings
from tests.bench.figures import print_heading, print_row
from tests.real.servers import llama_cpp
from tests.support.engines import seal
from tests.support.omni import Omni

_SET_UPS = [
    ("Claude Code", Settings(engine="claude"), {}),
    (
        "Claude Code, without its billing line",
        Settings(engine="claude"),
        {"CLAUDE_CODE_ATTRIBUTION_HEADER": "0"},
    ),
    # For its own models, Codex declares tools in a form that llama-server does not know.
    ("Codex", Settings(engine="codex", model="smol"), {}),
]
_STEPS = ("First turn", "Follow-up", "Fork", "Undo", "Restart", "Rerun at 0")
_WINDOW = 32768
_OPTIONS = (
    *("--override-kv", f"llama.context_length=int:{_WINDOW}", "--flash-attn", "on", "--metrics"),
    # So small a model rambles, and a reply that is cut short makes Claude Code ask for the rest.
    *("--temp", 0, "--reverse-prompt", ".", "--reverse-prompt", "?", "--reverse-prompt", "!"),
    *("--reverse-prompt", ",", "--reverse-prompt", ":", "--n-predict", 60),
)
# This is long enough that reading it again would miss the target by far.
_FIRST_PROMPT = "My dog is called Rex. " + "He likes long walks by the river. " * 50
_TURN_SECONDS = 900


class _Session:
    """Each turn returns how many tokens the server evaluated, of how many in the request."""

    def __init__(self, omni, server):
        self._omni, self._server = omni, server
        self.id = None

    def _evaluated(self):
        metrics = self._server.get("/metrics").text
        return int(float(re.search(r"^llamacpp:prompt_tokens_total (\S+)", metrics, re.M)[1]))

    def _turn(self, request):
        before, daemon = self._evaluated(), self._omni.connect()
        self.id = daemon.call(request).session.id
        while not isinstance(event := daemon.next_event(_TURN_SECONDS), events.TurnEnded):
            assert event, "The turn did not end."
        assert event.outcome.status == "idle", event.outcome
        evaluated = self._evaluated() - before
        size = self._omni.transcript(self.id).session.context_tokens
        return f"{evaluated:,} of {size:,} ({evaluated / size:.1%})"

    def send(self, text, **fields):
        return self._turn(Send(text=text, session=self.id, follow=True, **fields))

    def rerun(self, index, text):
        return self._turn(Rerun(session=self.id, message=str(index), text=text, follow=True))


def _steps(omni, server, settings):
    session = _Session(omni, server)
    yield session.send(_FIRST_PROMPT, new=True, settings=settings)
    yield session.send("What is his name?")
    yield session.rerun(2, "Where does he walk?")
    omni("undo", session.id)
    yield session.send("Is he a dog?")
    omni("daemon", "stop")
    yield session.send("Does he like walks?")
    yield session.rerun(0, "Say hello.")


def main():
    print_heading("Prompt tokens that the server evaluated", "Engine", *_STEPS)
    for name, settings, env in _SET_UPS:
        with llama_cpp(_WINDOW, *_OPTIONS) as server:
            model = SimpleNamespace(url=str(server.base_url).rstrip("/"))
            with seal(model.url) as sealed, closing(Omni(sealed, model)) as omni:
                omni.env |= env
                print_row(name, *_steps(omni, server, settings))
