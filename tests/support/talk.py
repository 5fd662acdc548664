"""A conversation in which each turn is checked against the request that the model received."""

from difflib import unified_diff

from omni_daemon.mock_model import flatten, recounts
from omni_protocol import events
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.inbox import Decide
from omni_protocol.requests.new import New
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Send
from omni_protocol.requests.show import Show
from omni_protocol.settings import Answer, Settings
from tests.support.omni import until

AGENTS = ["claude", "codex", "gemini"]


def _difference(expected, got):
    """Pytest explains a failed comparison only in a test's own file."""
    lines = [*map(repr, expected)], [*map(repr, got)]
    return "\n".join(unified_diff(*lines, "omni context", "the request", lineterm=""))


class Talk:
    """One conversation over the socket. Every finished turn is checked against `omni context`."""

    def __init__(self, omni, engine, **settings):
        self.omni, self.model, self.daemon = omni, omni.model, omni.connect()
        self.id = self.daemon.call(New(settings=Settings(engine=engine, **settings))).session.id
        self.asked = []

    def begin(self, text, **fields):
        return self.daemon.call(Send(text=text, session=self.id, follow=True, **fields))

    def end(self, accepted, answer=Answer(allow=True), status="idle"):
        """Waits for the turn to end with that status, and answers each permission request."""
        while True:
            event = until(self.daemon, events.InboxAdded | events.TurnEnded)
            if isinstance(event, events.InboxAdded):
                self.asked.append(event.item)
                self.daemon.call(Decide(id=event.item.id, answer=answer))
            elif event.prompt == accepted.message:
                break
        assert event.outcome.status == status, event.outcome
        if status == "idle":
            self.assert_model_got_context()
        return event.outcome

    def say(self, text, answer=Answer(allow=True), status="idle", **fields):
        return self.end(self.begin(text, **fields), answer, status)

    def clear(self):
        """Sends `/clear`, which reaches no model and so has no request to check."""
        self.begin("/clear")
        assert until(self.daemon, events.TurnEnded).outcome.status == "idle"
        assert not self.context()

    def rerun(self, source, message, text, **settings):
        accepted = self.daemon.call(
            Rerun(
                session=source,
                message=str(message),
                text=text,
                settings=Settings(**settings),
                follow=True,
            )
        )
        self.id = accepted.session.id
        return self.end(accepted)

    def edit(self, plan, texts=None):
        return self.daemon.call(ApplyPlan(target=Target(self.id), plan=plan, texts=texts or {}))

    def context(self):
        return self.daemon.call(GetContext(session=self.id)).messages

    def shown(self):
        return self.daemon.call(Show(session=self.id, last=None))

    def expected_items(self, sent):
        return flatten(sent)

    def assert_model_got_context(self):
        *sent, reply = self.context()
        assert reply.role == "assistant"
        expected = self.expected_items(sent)
        # An ACP agent cannot be given a history, so it gets a transcript inside its first prompt.
        if self.shown().session.engine not in ("acp", "light"):
            assert self.model.last.items == expected, _difference(expected, self.model.last.items)
        else:
            assert recounts(self.model.last.items, expected)

    def heard(self, *words):
        """Returns those of the words that are anywhere in the model's last request."""
        return [word for word in words if word.encode() in self.model.last.raw]
