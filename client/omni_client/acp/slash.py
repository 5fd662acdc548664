"""omni's commands in an editor. Their prefix leaves /undo and the like to the engines."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from omni_client.acp import browsing, races
from omni_client.acp.content import Attachments
from omni_client.acp.display import outline
from omni_client.acp.thread import Thread
from omni_client.render.words import replay_price
from omni_protocol.acp import Json
from omni_protocol.errors import OmniError
from omni_protocol.framing import RequestId
from omni_protocol.requests.edit_history import ApplyPlan, CheckPlan, DraftSummary, GetPlan, Target
from omni_protocol.requests.ls import GetSession
from omni_protocol.requests.rerun import CheckRerun, Rerun
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.send import RunShell
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Redo, Undo

_COMMAND = re.compile(r"\s*/(omni-\S*)\s*(.*)", re.DOTALL)
_SEE_INDEXES = "/omni-history shows the indexes."

_Action = Callable[[Thread, str, RequestId], None]


def _history(thread: Thread, count: str, request_id: RequestId) -> None:
    if not re.fullmatch("[0-9]{0,9}", count):
        raise OmniError("usage", "/omni-history takes a number of messages, or nothing.")
    transcript = thread.call(Show(session=thread.id, last=int(count or 50), brief=True))
    thread.display.remark(f"Session {thread.id}:", outline(transcript))
    _done(thread, request_id)


def _rerun(thread: Thread, words: str, request_id: RequestId, *, replay: bool = False) -> None:
    revision = words.split(maxsplit=1)[0] if words.startswith("@") else ""
    anchor, *text = words.removeprefix(revision).split(maxsplit=1) or ["last-user"]
    request = Rerun(
        session=thread.id + revision, message=anchor, text=text[0] if text else None, follow=True
    )
    request.replay = replay
    try:
        if replay:
            thread.display.remark(replay_price(thread.call(CheckRerun(rerun=request)).turns))
        thread.rerun(request, request_id)
    except OmniError as error:
        if any(suggestion.verb == "interrupt" for suggestion in error.problem.suggestions):
            # The daemon's hint names options that /omni-rerun does not take.
            hint = f"Stop it first, or use `omni rerun {thread.id} {anchor} --worktree`."
            error.problem = error.problem.with_hint(hint)
        error.problem = thread.reworded(error.problem)
        raise


def _apply(thread: Thread, request: ApplyPlan, request_id: RequestId) -> None:
    applied = thread.call(request)
    if applied.replay:
        applied.replay.notices[:0] = [replay_price(applied.turns), *applied.notices]
        thread.await_turn(applied.replay, request_id, is_drawn=False)
    else:
        _done(thread, request_id, applied.notices)


def _drop(thread: Thread, words: str, request_id: RequestId) -> None:
    try:
        spans = words.replace(",", " ").split() or [""]
        plan = thread.call(GetPlan(target=Target(thread.id), drop=spans, in_ranges=True))
    except OmniError as error:
        if error.problem.kind in ("usage", "not_found"):
            error.problem = error.problem.with_hint(f"{error.problem.hint} {_SEE_INDEXES}")
        raise
    _apply(thread, ApplyPlan(target=plan.target, plan=plan.text), request_id)


def _replace(thread: Thread, words: str, request_id: RequestId) -> None:
    _apply(thread, ApplyPlan(target=Target(thread.id), plan=f"replace {words}"), request_id)


def _slim(thread: Thread, words: str, request_id: RequestId) -> None:
    applied = thread.call(ApplyPlan(target=Target(thread.id), plan="slim"))
    sizes = f"The context went from about {applied.tokens_before:,} to {applied.tokens_after:,}"
    _done(thread, request_id, [f"{sizes} tokens."] if applied.changed else applied.notices)


def _edit(thread: Thread, words: str, request_id: RequestId) -> None:
    index, *text = words.split(maxsplit=1) or [""]
    if not re.fullmatch("[0-9]{1,9}", index) or not text:
        raise OmniError("usage", "/omni-edit takes an index and the new text.", _SEE_INDEXES)
    target = Target(thread.id, range=index)
    request = ApplyPlan(target=target, plan=f"edit {index}", texts={int(index): text[0]})
    _apply(thread, request, request_id)


def _plan(thread: Thread, plan: str, request_id: RequestId) -> None:
    if not plan:
        offered = thread.call(GetPlan(target=Target(thread.id), turns=True))
        thread.display.remark("Change this plan, and send it after /omni-plan:", offered.text)
        _done(thread, request_id)
        return
    checked = thread.call(CheckPlan(target=Target(thread.id), plan=plan))
    if checked.edits:
        message = "No editor can be opened from here, for `edit` or an `insert` with no text."
        raise OmniError("usage", message, "Use /omni-edit INDEX TEXT, or `insert [user] TEXT`.")
    texts = {
        run[0]: thread.call(DraftSummary(target=checked.target, indexes=run))
        for run in checked.squashes
    }
    _apply(thread, ApplyPlan(target=checked.target, plan=plan, texts=texts), request_id)


def _undo(thread: Thread, words: str, request_id: RequestId) -> None:
    _done(thread, request_id, thread.call(Undo(session=thread.id)).notices)


def _redo(thread: Thread, words: str, request_id: RequestId) -> None:
    _done(thread, request_id, thread.call(Redo(session=thread.id, files=False)).notices)


def _retry(thread: Thread, words: str, request_id: RequestId) -> None:
    thread.await_turn(thread.call(Retry(session=thread.id)), request_id, is_drawn=False)


def _shell(thread: Thread, command: str, request_id: RequestId) -> None:
    if not command:
        raise OmniError("usage", "/omni-shell takes a command.")
    accepted = thread.call(RunShell(session=thread.id, command=command))
    thread.display.shell(accepted.message, command)
    thread.await_turn(accepted, request_id, is_drawn=False)


def _answered(action: Callable[[Thread, str], None]) -> _Action:
    """Makes a command of an action that starts no turn."""

    def run(thread: Thread, words: str, request_id: RequestId) -> None:
        action(thread, words)
        _done(thread, request_id)

    return run


def _done(thread: Thread, request_id: RequestId, notices: Sequence[str] = ()) -> None:
    # The events of the command say what it did, and they have all come by the next answer.
    thread.call(GetSession(session=thread.id))
    thread.catch_up()
    for notice in notices:
        thread.display.remark(notice)
    thread.display.editor.answer(request_id, {"stopReason": "end_turn"})


# Each command has an action, a hint for its arguments and a description.
_COMMANDS: dict[str, tuple[_Action, str | None, str]] = {
    "omni-history": (_history, "[COUNT]", "List the last messages, with their indexes"),
    "omni-turns": (_answered(browsing.turns), "[COUNT]", "List the last turns, one to a line"),
    "omni-log": (_answered(browsing.log), "[-p] [COUNT]", "List revisions; -p adds their changes"),
    "omni-diff": (_answered(browsing.diff), "REV [REV]", "Compare a revision with another, or now"),
    "omni-usage": (_answered(browsing.usage), "[BY] [SINCE]", "Show tokens and cost"),
    "omni-fork": (_answered(browsing.fork), "[@REV] [INDEX] [NAME]", "Fork, and start no turn"),
    "omni-rerun": (_rerun, "[@REV] [INDEX [TEXT]]", "Fork at a message, and send TEXT there"),
    "omni-replay": (
        partial(_rerun, replay=True),
        "[@REV] INDEX [TEXT]",
        "As /omni-rerun, and then send the later prompts again",
    ),
    "omni-drop": (_drop, "INDEX or FROM-TO ...", "Take messages out of the model's history"),
    "omni-replace": (_replace, "OLD NEW", "Replace a text in the whole history"),
    "omni-slim": (_slim, None, "Mask old tool outputs, to save tokens"),
    "omni-edit": (_edit, "INDEX TEXT", "Give a message a new text"),
    "omni-plan": (_plan, "[PLAN]", "Show the plan of edit-history, or apply one"),
    "omni-undo": (_undo, None, "Take back the last turn or edit; files stay as they are"),
    "omni-redo": (_redo, None, "Take back the last undo"),
    "omni-retry": (_retry, None, "Go on with a stopped or failed turn"),
    "omni-shell": (_shell, "COMMAND", "Run a command, and add its output to the history"),
    "omni-jobs": (_answered(browsing.jobs), "[[stop] ID]", "List jobs and sub-agents, or open one"),
    "omni-blame": (_answered(browsing.blame), "FILE[:LINE]", "Show the prompt behind each line"),
    "omni-race": (
        races.race,
        'ENGINE,ENGINE [--check "COMMAND"] [TEXT]',
        "Send TEXT, or your last prompt again, to several engines at once",
    ),
    "omni-apply": (races.apply, "SESSION [--replace]", "Bring in an attempt's changes to files"),
}
# These are sent as any message is. They are listed for the editor's completion.
_SENT = {"clear": "Empty the model's context", "compact": "Replace the context with a summary"}


def available() -> list[Json]:
    own = [
        {"name": name, "description": description, "input": hint and {"hint": hint}}
        for name, (_, hint, description) in _COMMANDS.items()
    ]
    return own + [{"name": name, "description": text} for name, text in _SENT.items()]


def carry_out(thread: Thread, text: str, attachments: Attachments, request_id: RequestId) -> bool:
    """Runs a slash command and sees to its answer. Returns False for an ordinary message."""
    if not (match := _COMMAND.match(text)):
        return False
    name, words = match[1], match[2].rstrip()
    if name not in _COMMANDS:
        hint = "Use " + ", ".join(f"/{name}" for name in _COMMANDS) + "."
        raise OmniError("usage", f"There is no command /{name[:40]}.", hint)
    action, takes, _ = _COMMANDS[name]
    if name == "omni-blame":
        attachments = ()  # An editor attaches a file that is mentioned, and its URI is enough.
    if attachments or (words and not takes):
        what = "attachments" if attachments else "arguments"
        raise OmniError("usage", f"/{name} takes no {what}.", "Nothing was done.")
    action(thread, words, request_id)
    return True
