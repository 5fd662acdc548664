"""Checking a person's answer against what was asked, and completing it for the engine."""

from collections.abc import Collection

from msgspec.structs import replace

from omni_daemon.engines.events import Asked
from omni_protocol.errors import OmniError
from omni_protocol.settings import Answer, Permissions, Question
from omni_protocol.views import InboxItem


def completed(
    item: InboxItem,
    asked: Asked,
    answer: Answer,
    *,
    after_plan: Permissions,
    modes: Collection[Permissions],
) -> Answer:
    """Returns the answer as `Engine.answer` takes it, or raises if it does not fit the request."""
    if not answer.allow:
        edit = _edited_plan(item, answer) if asked.is_plan else None
        told = edit and f"I have edited the plan, so go on from this version:\n\n{edit}"
        return Answer(allow=False, reason="\n\n".join(filter(None, (answer.reason, told))) or None)
    if answer.for_session and not item.can_allow_for_session:
        message = f"{item.id} can be allowed only once."
        raise OmniError("unsupported", message, "Approve it without --for-session.")
    choices = _choices(item, answer)
    answer = replace(answer, choices=choices, replies=tuple(map(", ".join, choices)))
    if asked.is_plan:
        return _of_a_plan(item, answer, answer.permissions or after_plan, modes)
    if answer.plan is not None or answer.permissions:
        message = f"{item.id} is not a plan, so it takes no text and no mode."
        raise OmniError("usage", message, "Approve it as it is.")
    return replace(answer, permissions=asked.grants_mode if answer.for_session else None)


def _of_a_plan(
    item: InboxItem, answer: Answer, mode: Permissions, modes: Collection[Permissions]
) -> Answer:
    if mode == "plan" or mode not in modes:
        others = ", ".join(each for each in modes if each != "plan")
        raise OmniError("usage", f"A plan cannot be carried out in {mode}.", f"Use {others}.")
    if answer.plan is not None and not answer.plan.strip():
        raise OmniError("usage", "The edited plan is empty.", f"`omni deny {item.id}` refuses it.")
    return replace(answer, permissions=mode, plan=_edited_plan(item, answer))


def _edited_plan(item: InboxItem, answer: Answer) -> str | None:
    return answer.plan if (answer.plan or "").strip() not in ("", item.detail.strip()) else None


def _choices(item: InboxItem, answer: Answer) -> tuple[tuple[str, ...], ...]:
    questions = item.questions
    if (count := len(answer.choices or answer.replies)) != len(questions):
        message = f"{item.id} takes {len(questions)} answers, not {count}."
        raise OmniError("usage", message, "Give one --answer TEXT for each question.")
    choices = answer.choices or tuple(map(_labels, questions, answer.replies))
    for question, labels in zip(questions, choices, strict=True):
        question.check(labels)
    return choices


def _labels(question: Question, reply: str) -> tuple[str, ...]:
    """A single reply is taken at its word, since a client has resolved an option's number."""
    if question.multiple or question.only_options:
        return (reply,) if reply in question.options else question.chosen(reply)
    return (reply,) if reply else ()
