"""The transaction that ends a turn, and starts the next one in the queue."""

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.engines.base import Environment
from omni_daemon.engines.events import Ended
from omni_daemon.runtime.pool.process import EngineProcess
from omni_daemon.runtime.repairs import Diagnosis
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.turn.check import TurnCheck
from omni_daemon.runtime.turn.files import TurnFiles
from omni_daemon.runtime.turn.hints import in_session, with_next_step
from omni_daemon.runtime.turn.recorder import Recorder
from omni_daemon.store import chain, replays, turns, windows
from omni_daemon.store.effects import EngineInSync, EngineOutOfSync
from omni_daemon.store.sessions import TurnState
from omni_daemon.store.writer import Writer
from omni_protocol.errors import Problem
from omni_protocol.messages import Message
from omni_protocol.views import Outcome, Session, Window

_BLOCKED_HINT = "It is not in the history. What you typed is now the session's draft."


class Ending(Struct, frozen=True, kw_only=True):
    """All that is known of a turn when it is over."""

    resources: Resources
    env: Environment
    prompt_id: str | None
    """See `Turn.prompt_id`."""
    prompt: Message | None
    """The last one that the turn sent."""
    process: EngineProcess | None
    ended: Ended
    problem: Problem | None
    stop_note: str | None
    diagnosis: Diagnosis
    recorder: Recorder
    files: TurnFiles
    check: TurnCheck

    def store(self, writer: Writer) -> tuple[Outcome, bool]:
        """Returns the outcome, and whether a replay goes on after it."""
        session = writer.session
        self._store_usage(writer)
        state: TurnState = "stopped" if self.stop_note else "failed" if self.problem else "idle"
        if self.prompt and self.ended.blocked:
            turns.withdraw(writer, self.prompt)
        outcome = Outcome(
            session=writer.id,
            status=state,
            reply=self.recorder.text,
            problem=self.problem and self._with_hint(self.problem, session),
            usage=self.recorder.used.usage,
            files=self.files.report(writer),
            check=self.check.report(writer, has_finished=state == "idle"),
        )
        replay_goes_on = state == "idle" and bool(replays.next_prompt(writer))
        unfinished = self.recorder.reply.as_message()
        turns.end(
            writer,
            self.prompt_id,
            outcome,
            unfinished,
            self.stop_note,
            holds_queue=not self._is_refused_command,
        )
        if self._is_refused_command and not session.held:
            # Nothing was begun that a retry could finish.
            writer.record.state, session.problem = "idle", None
        self.files.store(writer)
        self._note_engine(writer, has_unfinished_reply=bool(unfinished))
        if self.resources.stopping.is_set():
            turns.hold(writer)
        turns.start_next(writer)
        return outcome, replay_goes_on

    @property
    def _is_refused_command(self) -> bool:
        is_unsupported = self.problem is not None and self.problem.kind == "unsupported"
        return self.recorder.was_command and is_unsupported

    def _with_hint(self, problem: Problem, session: Session) -> Problem:
        if self.prompt and self.ended.blocked:
            return problem.with_hint(_BLOCKED_HINT)
        if self._is_refused_command:
            return in_session(problem, session.id)
        config = self.resources.config.last_good()
        return with_next_step(problem, session, config, self.env, self.diagnosis)

    def _store_usage(self, writer: Writer) -> None:
        session, used = writer.session, self.recorder.used
        session.usage += used.usage
        self.recorder.store_charges(writer)
        session.context_tokens = used.context_tokens or session.context_tokens
        if (process := self.process) is None:
            return
        spec = process.spec
        if used.window and not process.knows_its_window:
            spec = replace(spec, reported=Window(tokens=used.window))
            if spec.reported and spec.reported != session.reported_window:
                windows.remember(writer.db, session, spec.reported)
        known = filter(None, (spec.shown_window, process.refused_above))
        session.window = min(known, default=None)

    def _note_engine(self, writer: Writer, *, has_unfinished_reply: bool) -> None:
        """Records whether the engine still agrees with the store."""
        if self.stop_note or self.ended.diverged or (self.problem and self.ended.sound):
            writer.effects.append(EngineOutOfSync())
        elif not (self.problem or has_unfinished_reply):
            writer.effects.append(EngineInSync(chain.context_key(writer.db, writer.record.head)))
        if self.process and not self.process.is_in_mode_of(writer.session):
            writer.effects.append(EngineOutOfSync())  # Its sub-agents may work on meanwhile.
