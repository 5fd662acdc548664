"""omni's commands in an editor. Their prefix leaves /undo and the like to the engines."""

import re
from collections.abc import Callable, Sequence

from omni_client.acp.content import Attachments
from omni_client.acp.display import outline
from omni_client.acp.thread import Thread
from omni_protocol.acp import Json
from omni_protocol.errors import OmniError
from omni_protocol.framing import RequestId
from omni_protocol.requests.edit_history import ApplyPlan, GetPlan, Target
from omni_protocol.requests.ls import GetSession
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Redo, Undo

_COMMAND = re.compile(r"\s*/(omni-\S*)\s*(.*)", re.DOTALL)
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_SEE_INDEXES = "/omni-history shows the indexes."

_Action = Callable[[Thread, str, RequestId], None]


def _history(thread: Thread, count: str, request_id: RequestId) -> None:
    if not re.fullmatch("[0-9]{0,9}", count):
        raise OmniError("usage", "/omni-history takes a number of messages, or nothing.")
    transcript = thread.call(Show(session=thread.id, last=int(count or 50), brief=True))
    thread.display.remark(f"Session {thread.id}:", outline(transcript))
    _done(thread, request_id)


def _rerun(thread: Thread, words: str, request_id: RequestId) -> None:
    anchor, *text = words.split(maxsplit=1) or ["last-user"]
    request = Rerun(session=thread.id, message=anchor, text=text[0] if text else None, follow=True)
    try:
        thread.rerun(request, request_id)
    except OmniError as error:
        if any(suggestion.verb == "interrupt" for suggestion in error.problem.suggestions):
            # The daemon's hint names options that /omni-rerun does not take.
            hint = f"Stop it first, or use `omni rerun {thread.id} {anchor} --worktree`."
            error.problem = error.problem.with_hint(hint)
        error.problem = thread.reworded(error.problem)
        raise


def _drop(thread: Thread, words: str, request_id: RequestId) -> None:
    target = thread.call(GetPlan(target=Target(thread.id))).target
    count = thread.call(GetSession(session=thread.id)).message_count
    verbs = ["pick"] * count
    for word in words.replace(",", " ").split() or [""]:
        match = _RANGE.fullmatch(word)
        indexes = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not indexes or indexes[-1] >= count:
            message = f"/omni-drop takes indexes or ranges below {count}, such as 2 or 4-7."
            raise OmniError("usage", message, _SEE_INDEXES)
        verbs[indexes.start : indexes.stop] = ["drop"] * len(indexes)
    plan = "".join(f"{verb} {index}\n" for index, verb in enumerate(verbs))
    _done(thread, request_id, thread.call(ApplyPlan(target=target, plan=plan)).notices)


def _undo(thread: Thread, words: str, request_id: RequestId) -> None:
    _done(thread, request_id, thread.call(Undo(session=thread.id)).notices)


def _redo(thread: Thread, words: str, request_id: RequestId) -> None:
    _done(thread, request_id, thread.call(Redo(session=thread.id, files=False)).notices)


def _retry(thread: Thread, words: str, request_id: RequestId) -> None:
    thread.await_turn(thread.call(Retry(session=thread.id)), request_id, is_drawn=False)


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
    "omni-rerun": (_rerun, "[INDEX [TEXT]]", "Fork at a message, and send TEXT there"),
    "omni-drop": (_drop, "INDEX or FROM-TO ...", "Take messages out of the model's history"),
    "omni-undo": (_undo, None, "Take back the last turn or edit; files stay as they are"),
    "omni-redo": (_redo, None, "Take back the last undo"),
    "omni-retry": (_retry, None, "Go on with a stopped or failed turn"),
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
    if attachments or (words and not takes):
        what = "attachments" if attachments else "arguments"
        raise OmniError("usage", f"/{name} takes no {what}.", "Nothing was done.")
    action(thread, words, request_id)
    return True
