"""Puts an engine's questions to the editor's user: as one form, or else as a dialog for each."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from omni_client.terminal import visible
from omni_protocol.acp import Json
from omni_protocol.settings import Answer, Question


class Offer(NamedTuple):
    """One button of a dialog."""

    kind: str
    name: str
    answer: Answer
    ticked: tuple[str, ...] | None = None
    """It only changes which of several options are chosen, and these then are."""


def _described(question: Question) -> list[tuple[str, str]]:
    descriptions = question.descriptions or [""] * len(question.options)
    return list(zip(question.options, descriptions, strict=True))


def explanation(question: Question) -> str:
    return "\n".join(f"{label}: {text}" for label, text in _described(question) if text)


def offers(question: Question, so_far: Answer, ticked: tuple[str, ...]) -> dict[str, Offer]:
    """A dialog takes one click. So for several choices it comes back, until Done is clicked."""

    def choosing(*labels: str) -> Answer:
        return replace(so_far, choices=(*so_far.choices, labels))

    buttons = {}
    for number, label in enumerate(question.options, 1):
        if question.multiple:
            toggled = tuple(e for e in question.options if (e in ticked) != (e == label))
            name = f"{'☑' if label in ticked else '☐'} {label}"
            buttons[f"option-{number}"] = Offer("allow_once", name, so_far, toggled)
        else:
            buttons[f"option-{number}"] = Offer("allow_once", label, choosing(label))
    if ticked or question.optional:
        buttons["done"] = Offer("allow_once", "Done" if ticked else "Skip", choosing(*ticked))
    return buttons


def form(questions: Sequence[Question]) -> Json:
    """Returns the schema. A question that takes other answers too has a second field for them."""
    fields: dict[str, Json] = {}
    required = []
    for number, question in enumerate(questions, 1):
        fields[f"answer_{number}"] = _field(question)
        if question.options and not question.only_options:
            fields[f"other_{number}"] = {"type": "string", "title": "Or in your own words"}
        elif not question.optional:
            required.append(f"answer_{number}")
    return {"type": "object", "properties": fields, "required": required}


def _field(question: Question) -> Json:
    text = visible(question.text)
    named = {"title": visible(question.header), "description": text}
    named = named if question.header else {"title": text}
    options = [
        {"const": label, "title": visible(label), "description": visible(about) or None}
        for label, about in _described(question)
    ]
    if not options:
        return {"type": "string" if question.expects == "text" else question.expects, **named}
    if question.multiple:
        return {"type": "array", "items": {"anyOf": options}, **named}
    return {"type": "string", "oneOf": options, **named}


def filled(questions: Sequence[Question], content: Json) -> Answer:
    choices = []
    for number, question in enumerate(questions, 1):
        chosen, other = content.get(f"answer_{number}"), content.get(f"other_{number}")
        given = [*(chosen if isinstance(chosen, list) else [chosen]), other]
        labels = tuple(str(each) for each in given if each not in (None, ""))
        choices.append(labels if question.multiple else labels[-1:])
    return Answer(allow=True, choices=tuple(choices))
