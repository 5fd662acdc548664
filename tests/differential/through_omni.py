"""One session in a real daemon, with the same controls as a vendor's program and some more."""

import re
import time

from omni_protocol import events
from omni_protocol.requests.daemon import GetStatus, Stop
from omni_protocol.requests.edit_history import ApplyPlan, GetPlan, Target
from omni_protocol.requests.inbox import Decide, ListInbox
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.new import New
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Send
from omni_protocol.requests.set import Set
from omni_protocol.requests.undo import Undo
from omni_protocol.requests.watch import Subscribe
from omni_protocol.settings import Answer, Settings
from tests.support.omni import eventually, is_alive

_IDLE_SECONDS = 0.1


class ThroughOmni:
    def __init__(self, omni, settings):
        self.omni, self.settings = omni, settings
        self.asked = 0
        """How often it has asked for permission, which is always given."""
        self.turns = 0
        self._deltas = []
        self._fork_at = None

    def start(self):
        self._daemon = self.omni.connect()
        self.session = self._daemon.call(New(settings=self.settings)).session.id
        self._connect()

    def send(self, text):
        if self._fork_at:
            fork = Rerun(session=self.session, message=self._fork_at, text=text, follow=True)
            self.session, self._fork_at = self._daemon.call(fork).session.id, None
        else:
            self._daemon.call(Send(session=self.session, text=text))

    def has_streamed(self, text):
        return text in "".join(self._deltas)

    def interrupt(self):
        self._daemon.call(Interrupt(session=self.session))

    def set_thinking(self, level):
        self._daemon.call(Set(session=self.session, settings=Settings(thinking=level)))

    def undo(self):
        self._daemon.call(Undo(session=self.session))

    def edit_last_prompt(self, text):
        index = max(shown.index for shown in self._messages() if shown.role == "user")
        plan = self._daemon.call(GetPlan(target=Target(self.session)))
        edited = re.sub(rf"(?m)^pick +{index}\b", f"edit {index}", plan.text)
        self._daemon.call(ApplyPlan(target=plan.target, plan=edited, texts={index: text}))

    def fork(self):
        """A fork comes into being with its first prompt."""
        self._fork_at = str(self._messages()[-1].index)

    def change_environment(self, variables):
        self._daemon.close()
        self._connect(env=self.omni.env | variables)

    def shorten_idle_time(self):
        self.omni.configure(top=f"idle_seconds = {_IDLE_SECONDS}")

    def stay_idle(self, until_released):
        if until_released:
            eventually(lambda: self._daemon.call(GetStatus()).engines == 0, "the release")
        else:
            time.sleep(10 * _IDLE_SECONDS)
        self.omni.configure()

    def restart_daemon(self):
        pid = self.omni.pid
        self._daemon.call(Stop())
        eventually(lambda: not is_alive(pid), "the daemon to stop")
        self._connect()

    def _connect(self, **hello):
        self._daemon = self.omni.connect(**hello)
        self._daemon.call(Subscribe(session=self.session))

    def _messages(self):
        subscribed = self.omni.connect().call(Subscribe(session=self.session))
        return subscribed.snapshot.transcript.messages

    def listen(self):
        """Takes in what has happened, and allows what is asked."""
        while event := self._daemon.next_event(0.001):
            if isinstance(event, events.TurnEnded):
                self.turns += 1
            elif isinstance(event, events.Delta):
                self._deltas.append(event.text)
        for item in self._daemon.call(ListInbox()):
            self.asked += 1
            self._daemon.call(Decide(id=item.id, answer=Answer(allow=True)))
