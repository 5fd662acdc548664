"""Users who send, rerun, edit and import until the daemon dies, and then check their books."""

import itertools
import json
import re
from collections import Counter

from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.requests.edit_history import ApplyPlan, GetPlan, Target
from omni_protocol.requests.import_ import Import
from omni_protocol.requests.jobs import ListJobs
from omni_protocol.requests.ls import GetSession
from omni_protocol.requests.queue import ChangeQueue, GetQueue
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Send
from omni_protocol.requests.show import Show
from omni_protocol.settings import Settings
from tests.support.omni import until

PROMPT_WORD = re.compile(r"\bprompt\d+\b")
"""Each prompt has its own, by which it is found in transcripts and in the model's requests."""

_numbers = itertools.count()


def new_word():
    return f"prompt{next(_numbers)}"


class User:
    """Its book holds the words of the acknowledged prompts, by session."""

    def __init__(self, omni, dice):
        self.omni, self.dice = omni, dice
        self.book, self.active = {}, []
        self.figures = Counter()
        self.daemon = None
        self.settle = None
        """Finds out what became of the request that has had no answer yet."""

    def step(self):
        """One thing that a user does."""
        raise NotImplementedError

    def work(self):
        try:
            while True:
                self.step()
        except OmniError as error:
            assert error.problem.kind == "daemon", error.problem

    def after_restart(self):
        self.daemon = self.omni.connect()
        if self.settle:
            self.figures["requests that the kill left unanswered"] += 1
            self.settle()
        for session in self.active:
            self.check(session)

    def check(self, session):
        # A message moves from the queue to the transcript, so both are read until neither changed.
        while True:
            queue = self.daemon.call(GetQueue(session=session))
            transcript = self.daemon.call(Show(session=session, last=None))
            if queue == self.daemon.call(GetQueue(session=session)):
                break
        texts = [m.text for m in transcript.messages if m.role == "user"] + [q.text for q in queue]
        found = [word for text in texts for word in PROMPT_WORD.findall(text)]
        assert sorted(found) == sorted(self.book[session]), f"{session} lost or doubled a message"

    def submit(self, request, inherited=()):
        """If no answer comes, the request is repeated with its key, as a careful client would."""

        def call():
            accepted = self.daemon.call(request)
            self.settle = None
            if (session := accepted.session.id) not in self.book:
                self.book[session] = list(inherited)
                self.active.append(session)
            self.book[session].append(request.key)
            self.figures[f"{request.method}s acknowledged"] += 1
            return accepted

        self.settle = call
        return call()

    def send(self, script, session=None, **fields):
        word = new_word()
        return self.submit(
            Send(text=f"{word}\n{script}", session=session, new=not session, key=word, **fields)
        )

    def finish_turn(self, session, script):
        accepted = self.send(script, session, follow=True, now=True)
        ended = until(self.daemon, events.TurnEnded, lambda e: e.prompt == accepted.message)
        assert ended.outcome.status == "idle", ended.outcome
        return ended.outcome.reply

    def retire(self, session):
        self.check(session)
        assert self.finish_turn(session, "going on") == "echo: going on"
        self.active.remove(session)
        self.figures["sessions that went on"] += 1


class Meddler(User):
    """Does everything, quickly, on the chat engine."""

    def step(self):
        if len(self.active) > 3:
            return self.retire(self.active[0])
        if not self.active or self.dice.random() < 0.03:
            return self.send(self.script())
        session = self.dice.choice(self.active)
        acts = [self.send_to, self.talk, self.rerun, self.edit, self.import_file, self.release]
        return self.dice.choices(acts, [6, 3, 1, 5, 0.4, 2])[0](session)

    def script(self):
        return self.dice.choice(["hello", "hello", "FAST 20", "SLOW 2"])

    def send_to(self, session):
        self.send(self.script(), session)

    def talk(self, session):
        self.finish_turn(session, self.script())

    def release(self, session):
        self.daemon.call(ChangeQueue(session=session, release=True))

    def rerun(self, session):
        messages = self.daemon.call(Show(session=session, last=None)).messages
        anchor = self.dice.choice([message for message in messages if message.role == "user"])
        before = " ".join(m.text for m in messages[: anchor.index] if m.role == "user")
        word = new_word()
        request = Rerun(
            session=session,
            message=anchor.id,
            text=f"{word}\n{self.script()}",
            key=word,
            share=True,
        )
        self.submit(request, PROMPT_WORD.findall(before))

    def edit(self, session):
        """Stamps up to three prompts and drops a reply, in one plan."""
        transcript = self.daemon.call(Show(session=session, last=None))
        if transcript.session.status == "running":
            return
        plan = self.daemon.call(GetPlan(target=Target(session)))
        stamp, messages = f"stamp{next(_numbers)} ", transcript.messages
        prompts = [message for message in messages if message.role == "user"]
        texts = {m.index: stamp + m.text for m in self.dice.sample(prompts, min(3, len(prompts)))}
        dropped = [message for message in messages if message.role == "assistant"][:1]
        verbs = dict.fromkeys(texts, "edit") | {message.index: "drop" for message in dropped}
        lines = "".join(f"{verbs.get(index, 'pick')} {index}\n" for index in range(len(messages)))
        before = [message.text for message in messages]
        after = [texts.get(i, text) for i, text in enumerate(before) if verbs.get(i) != "drop"]

        def require(*allowed):
            now = self.daemon.call(Show(session=session, last=None)).messages
            assert [message.text for message in now] in allowed, "an edit is lost or half applied"
            self.settle = None

        self.settle = lambda: require(before, after)
        self.daemon.call(ApplyPlan(target=plan.target, plan=lines, texts=texts))
        self.figures["edits acknowledged"] += 1
        self.settle = lambda: require(after)
        self.settle()

    def import_file(self, session):
        """Sometimes one that is long enough to be stored in several transactions."""
        word, count = new_word(), self.dice.choice([4, 4, 1200])
        texts = [word, *(f"line {number}" for number in range(1, count))]
        chat = [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]
        (file := self.omni.sealed.root / f"{word}.json").write_text(json.dumps(chat))

        def call():
            [result] = self.daemon.call(Import(files=(str(file),))).files
            assert result.session, result
            messages = self.daemon.call(Show(session=result.session, last=None)).messages
            assert [message.text for message in messages] == texts, "an import is half applied"
            self.settle, self.book[result.session] = None, [word]
            self.active.append(result.session)
            self.figures["imports acknowledged"] += 1

        self.settle = call
        call()


class Listener(User):
    """Follows one long turn until the kill, and then sees what is left of it."""

    def __init__(self, omni, dice, clock, settings=Settings()):
        super().__init__(omni, dice)
        self.clock, self.settings = clock, settings
        self.heard = []
        """When each delta came, and its text."""
        self.is_under_way = False

    def begin(self, script):
        self.heard, self.is_under_way = [], False
        session = self.active[0] if self.active else None
        self.send(script, session, follow=True, now=True, settings=self.settings)

    def step(self):
        event = until(self.daemon, events.Delta | events.MessageAdded | events.TurnEnded)
        assert not isinstance(event, events.TurnEnded), event
        if isinstance(event, events.Delta):
            self.heard.append((self.clock(), event.text))
        self.is_under_way |= isinstance(event, events.Delta) or self.is_last_message(event.message)

    def is_last_message(self, message):
        """Whether the turn has reached the long part in which it will be killed."""
        return message.role == "assistant"

    def first_loss(self):
        """When the first delta that the store lacks was heard. None if it lacks none."""
        transcript = self.daemon.call(Show(session=self.active[0]))
        assert transcript.session.status == "stopped", transcript.session
        kept = transcript.messages[-1].text if transcript.messages[-1].role == "assistant" else ""
        for moment, text in self.heard:
            if not kept:
                return moment
            assert kept.startswith(text), "what is kept of a reply is not what was heard"
            kept = kept.removeprefix(text)
        return None


class JobStarter(Listener):
    """Some of its turns start a background job, which the kill must leave noted once."""

    def __init__(self, omni, dice, clock, settings):
        super().__init__(omni, dice, clock, settings)
        self.job = None
        """The word in the command of the job that the present turn starts."""

    def begin_with_job(self, script):
        self.job = f"job-{next(_numbers)}-end"
        self.begin(f"JOB sleep 600; echo {self.job} THEN {script}")

    def is_last_message(self, message):
        return not self.job and super().is_last_message(message)

    def after_restart(self):
        super().after_restart()
        if self.job:
            notes = sum(self.job in text for text in self._job_notes(self.active[0]))
            # Until the reply had begun, the kill may have come before the job's start.
            assert notes == 1 or not (notes or self.heard), f"{self.job} has {notes} notes"
            self.figures["jobs that a kill ended"] += notes
            self.job = None

    def check(self, session):
        super().check(session)
        assert not self.daemon.call(ListJobs(session=session)), "a job outlived its daemon"
        assert not self.daemon.call(GetSession(session=session)).jobs, "a lost job is still counted"
        notes = self._job_notes(session)
        assert len(set(notes)) == len(notes), "a job was noted twice"

    def retire(self, session):
        super().retire(session)
        told = "\n".join(self.omni.model.last.texts)
        for note in self._job_notes(session):
            assert told.count(note) == 1, "the model was not told just once of a lost job"

    def _job_notes(self, session):
        notes = self.daemon.call(Show(session=session, last=None)).notes
        return [note.text for note in notes if note.kind == "job"]
