"""Races in an editor: starting one, a row for each attempt, and keeping the best."""

import re
from functools import partial

from msgspec.structs import replace

from omni_client.acp.confirm import confirm
from omni_client.acp.display import Display, tool_content
from omni_client.acp.rpc import explained
from omni_client.acp.subscription import PendingPrompt, Subscription
from omni_client.acp.thread import CLIENT, Thread, closed_on_error
from omni_client.render.files import change_lines
from omni_client.render.race import best_first, race_table, result_label
from omni_client.render.words import counted, engine_and_model, parse_engine
from omni_client.sdk.connection import Connection, connect
from omni_client.sdk.costs import known_costs
from omni_client.sdk.follow import Tracker
from omni_client.terminal import out
from omni_protocol import events
from omni_protocol.errors import OmniError, Problem
from omni_protocol.framing import RequestId
from omni_protocol.messages import ToolCall, first_line
from omni_protocol.requests.apply import Apply, Merged
from omni_protocol.requests.race import GetRace, InterruptAll, Race
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Accepted, Send
from omni_protocol.requests.show import Show
from omni_protocol.settings import Settings
from omni_protocol.views import Outcome, Session, listed

_RACE = re.compile(
    r"""(?P<engines>[^\s-]\S*)
    (?:\s+--check\s+(?:"(?P<double>[^"]+)"|'(?P<single>[^']+)'|(?P<bare>[^\s"']\S*)))?
    (?:\s+(?!\s|--check)(?P<text>.+))?""",
    re.DOTALL | re.VERBOSE,
)
_APPLY = re.compile(r"([^\s-]\S*)(\s+--replace)?")


def race(thread: Thread, words: str, request_id: RequestId) -> None:
    if not (given := _RACE.fullmatch(words)):
        hint = 'An example is `/omni-race claude,codex --check "npm test" fix the parser`.'
        raise OmniError("usage", "/omni-race takes engines, and then a check and a prompt.", hint)
    session, text = thread.session, given["text"]
    task, check = _task(thread, text), given["double"] or given["single"] or given["bare"]
    rerun, send = (task, None) if isinstance(task, Rerun) else (None, task)
    request = Race(attempts=[], rerun=rerun, send=send, check=check)
    # A fork inherits its settings, and a new session does not.
    base = (
        Settings(cwd=session.cwd, permissions=session.permissions) if request.send else Settings()
    )
    for engine, model in map(parse_engine, filter(None, given["engines"].split(","))):
        request.attempts.append(replace(base, engine=engine, model=model))
    with closed_on_error(connect(CLIENT)) as daemon:
        started = daemon.call(request)
    thread.forks.append(_Race(daemon, thread.display, started, request_id, redoes=text is None))


def _task(thread: Thread, text: str | None) -> Rerun | Send:
    """A new prompt is raced from the conversation and the files as they are now."""
    if text is None:
        return Rerun(session=thread.id, message="last-user", follow=True)
    end = thread.call(Show(session=thread.id, last=1, brief=True))
    last = next(iter(end.messages), None)
    if not last or any(note.kind == "clear" and note.after == last.index for note in end.notes):
        return Send(text=text, new=True, follow=True)
    if last.role == "user":  # A fork at it would leave it out.
        hint = "Send a message first, or take it back with `/omni-undo`."
        raise OmniError("usage", "The last message has no reply for a race to start from.", hint)
    return Rerun(
        session=thread.id,
        message=last.id,
        text=text,
        follow=True,
        worktree=True,
        current_files=True,
    )


class _Race(Subscription):
    """Follows all the attempts on one connection. They share one prompt of the editor's."""

    def __init__(
        self,
        daemon: Connection,
        display: Display,
        started: list[Accepted],
        request_id: RequestId,
        redoes: bool,
    ) -> None:
        super().__init__(daemon, display, started[0].session.id)
        self._redoes = redoes
        self._labels = {each.session.id: _label(each.session) for each in started}
        self._running = {each.session.id: Tracker(self, each) for each in started}
        self._prompt = self.prompts[self.id] = PendingPrompt(
            request_id=request_id, tracker=self._running[self.id], is_drawn=True
        )
        for each in started:
            display.call(each.session.id, self._labels[each.session.id], kind="think")
        for notice in dict.fromkeys(notice for each in started for notice in each.notices):
            display.remark(notice)

    def reworded(self, problem: Problem) -> Problem:
        """The editor's commands would act on the source, so the hints stay as they are."""
        return problem

    def cancel(self) -> None:
        self._prompt.tracker.is_stopping = True
        self.call(InterruptAll(sessions=list(self._running)))
        self.catch_up()

    def hear(self, event: events.Event) -> None:
        if (tracker := self._running.get(event.session)) is None:
            return
        tracker.hear(event)
        match event:
            case events.MessageAdded(message=message) if message.role == "assistant":
                calls = (message.title_of(p) for p in message.parts if isinstance(p, ToolCall))
                self.display.progress(event.session, "\n".join([first_line(message.text), *calls]))
            case events.Activity():
                self.display.progress(event.session, event.text)
            case events.InboxAdded(item=item):
                summary = f"{self._labels[event.session]}: {item.summary}"
                self.permissions.add(replace(item, summary=summary))
            case events.InboxResolved():
                self.permissions.resolved(event)
        if tracker.state in ("ended", "removed"):
            self._attempt_ended(event.session, tracker.outcome)

    def _attempt_ended(self, session_id: str, outcome: Outcome | None) -> None:
        del self._running[session_id]
        if outcome is None:
            del self._labels[session_id]
        is_good = (
            outcome and outcome.status == "idle" and (not outcome.check or outcome.check.passed)
        )
        report = _report(outcome) if outcome else "It was removed."
        self.display.end_call(session_id, failed=not is_good, content=tool_content(report))
        if not self._running:
            self._show_results()
            self._finish(self.id, None, was_stopped=False)
            self.close()

    def _show_results(self) -> None:
        standings = self.call(GetRace(sessions=list(self._labels))) if self._labels else []
        if not (ranked := best_first([each for each in standings if each.outcome])):
            return
        costs = known_costs(self.daemon, (each.session for each in ranked))
        self.display.remark("The race has ended.", race_table(ranked, costs))
        best, option = ranked[0], " --replace" * self._redoes
        if best.outcome and best.outcome.check and best.outcome.check.passed:
            winner = best.session.id
            self.display.remark(f"{winner} wins. `/omni-apply {winner}{option}` keeps it.")
            return
        if best.outcome and best.outcome.check:
            self.display.remark("No attempt passed. Each one's row has its check's output.")
        if any(each.outcome and each.outcome.files for each in ranked):
            self.display.remark(f"`/omni-apply SESSION{option}` keeps an attempt's changes.")

    def close(self, problem: Problem | None = None) -> None:
        self.display.abandon(self._running)
        super().close(problem)


def _label(session: Session) -> str:
    return f"Attempt {session.id} ({engine_and_model(session)})"


def _report(outcome: Outcome) -> str:
    parts = [
        explained(outcome.problem) if outcome.problem else outcome.reply,
        change_lines(out, outcome.files).rstrip(),
        f"The check printed:\n{outcome.check.output}"
        if outcome.check and outcome.check.output
        else "",
    ]
    return "\n\n".join(filter(None, parts)) or result_label(outcome)[0]


def apply(thread: Thread, words: str, request_id: RequestId) -> None:
    if not (given := _APPLY.fullmatch(words)):
        raise OmniError(
            "usage", "/omni-apply takes an attempt's id, and then --replace or nothing."
        )
    request = Apply(session=given[1], replace=bool(given[2]))
    planned = thread.call(replace(request, dry_run=True))
    files = planned.files
    skipped = [f"Not touched: {listed(files.skipped)}"] if files.skipped else []
    detail = [change_lines(out, files.changes), *skipped, *files.notices, *planned.notices]
    confirm(
        thread.display,
        f"Change {counted(len(files.changes), 'file')} in {files.root}?",
        "\n".join(detail),
        {"optionId": "apply", "kind": "allow_once", "name": "Apply"},
        "Leave the files",
        partial(_apply_if_agreed, thread, replace(request, session=planned.session.id), request_id),
    )


def _apply_if_agreed(thread: Thread, request: Apply, request_id: RequestId, agreed: bool) -> None:
    editor = thread.display.editor
    try:
        if agreed:
            _show_merged(thread, thread.call(request))
        editor.answer(request_id, {"stopReason": "end_turn" if agreed else "cancelled"})
    except OmniError as error:
        editor.refuse(request_id, error.problem)


def _show_merged(thread: Thread, merged: Merged) -> None:
    others = f" `omni rm --force {' '.join(merged.others)}` removes the other attempts."
    thread.display.remark(
        f"Applied {merged.session.id} ({counted(len(merged.files.changes), 'file')}). **This "
        f"thread is still session {thread.id}, which knows nothing of that attempt.** To go on in "
        f"it, open it from the editor's list of sessions.{others if merged.others else ''}",
        "\n".join([*merged.files.notices, *merged.notices]),
    )
