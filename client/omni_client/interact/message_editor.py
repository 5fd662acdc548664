"""Editing the messages that a plan names: their texts, and the inputs of their tool calls."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from omni_client.interact import editor
from omni_protocol.errors import OmniError
from omni_protocol.requests.edit_history import Editable, EditableCall


class Edits(Struct):
    texts: dict[int, str] = {}
    inputs: dict[int, list[dict[str, Any] | str]] = {}


class _Section(Struct, kw_only=True):
    index: int
    title: str
    text: str
    call: EditableCall | None = None


def edit_messages(editables: Sequence[Editable], together: bool, written: dict[str, str]) -> Edits:
    """Opens one buffer for each message, or one for all. `written` gets what the user changed."""
    edits = Edits()
    for group in [editables] if together and editables else [[each] for each in editables]:
        sections = [section for each in group for section in _sections(each)]
        first, is_single = sections[0], len(group) == 1
        about = [group[0].previous] if is_single else ["Leave each >8 line as it is."]
        if first.call or not is_single:
            about.append(f"\nBelow is {first.title}.")
        name = _file_name(group[0], sections) if is_single else "messages.md"
        saved = editor.edit_sections(
            "\n".join(about).lstrip("\n"),
            [(section.title, section.text) for section in sections],
            name,
            partial(_with_valid_inputs, sections),
            may_be_replaced=is_single and not first.call,
        )
        if saved != [section.text for section in sections]:
            written[name] = "\n\n".join(saved)
        for section, text in zip(sections, saved, strict=True):
            if section.call:
                edits.inputs.setdefault(section.index, []).append(
                    _input(section, section.call, text)
                )
            else:
                edits.texts[section.index] = text
    return edits


def _with_valid_inputs(sections: Sequence[_Section], texts: list[str]) -> list[str]:
    for section, text in zip(sections, texts, strict=True):
        if section.call:
            _input(section, section.call, text)
    return texts


def _name(editable: Editable) -> str:
    index = editable.index
    return f"message {index}" if index >= 0 else f"the new message of line {-index}"


def _file_name(editable: Editable, sections: Sequence[_Section]) -> str:
    is_json = len(sections) == 1 and sections[0].call and isinstance(sections[0].call.input, dict)
    number = editable.index if editable.index >= 0 else f"new{editable.index}"
    return f"message-{number}-{editable.role}.{'json' if is_json else 'md'}"


def _sections(editable: Editable) -> Iterator[_Section]:
    index, name = editable.index, _name(editable)
    if editable.text or not editable.calls:
        yield _Section(index=index, title=f"{name} [{editable.role}]", text=editable.text)
    for number, call in enumerate(editable.calls, 1):
        tool = "".join(filter(str.isprintable, call.name))
        title = f"the input of {tool}, call {number} of {name}"
        is_text = isinstance(call.input, str)
        text = str(call.input) if is_text else json.dumps(call.input, ensure_ascii=False, indent=2)
        yield _Section(index=index, title=title, text=text, call=call)


def _input(section: _Section, call: EditableCall, text: str) -> dict[str, Any] | str:
    if text == section.text:
        return call.input
    if isinstance(call.input, str):
        return text
    what = section.title[0].upper() + section.title[1:]
    try:
        arguments = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        message = f"{what}, is not a JSON object ({error}), so nothing was changed."
        raise OmniError("usage", message, "Inside a string, write a line break as \\n.") from None
    return arguments
