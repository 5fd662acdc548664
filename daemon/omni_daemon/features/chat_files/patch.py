"""Turning a new list of messages into a chat file's records, changing as little as possible."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from omni_daemon.features.chat_files.json_source import Source, plain
from omni_daemon.formats.anthropic import is_reasoning, is_unknown_content
from omni_daemon.formats.form import Form, type_of
from omni_daemon.history.tool_ids import with_valid_tool_ids
from omni_protocol.messages import Message

# OpenRouter and LiteLLM keep signed reasoning in these fields of the OpenAI form.
_SIGNED_FIELDS = {"reasoning_details", "thinking_blocks"}
# An API refuses these fields once the message has another role.
_FIELDS_OF_A_ROLE = {
    *("annotations", "audio", "function_call", "reasoning", "reasoning_content", "refusal"),
    *("tool_call_id", "tool_calls"),
}


class Original(NamedTuple):
    """A record of the file, and the messages read from it. A system message has none."""

    source: Source
    messages: list[Message]


class _Group(NamedTuple):
    """The messages of one new record, and the index of the old record that it replaces."""

    messages: list[Message]
    origin: int | None


def revise(
    form: Form,
    originals: Sequence[Original],
    messages: Sequence[Message],
    replaces: Mapping[str, str],
) -> list[Any]:
    """Returns the file's new records. An untouched one is its original `Source`.

    Signed reasoning is dropped from the first change on, because its signature no longer holds.
    """
    origins = {old.id: index for index, entry in enumerate(originals) for old in entry.messages}
    known = {old.id: old for entry in originals for old in entry.messages}
    edits = {new: known[old] for new, old in replaces.items() if old in known and new not in known}
    origins |= {new: origins[old.id] for new, old in edits.items()}
    whole = [_with_unknown_content(m, edits[m.id]) if m.id in edits else m for m in messages]
    fitted = form.fit(_with_valid_additions(form, whole, origins), unchanged=known)
    groups = _grouped(form, fitted, origins)

    # A system message stays ahead of what followed it, and of all that is added at the end.
    systems = [index for index, entry in enumerate(originals) if not entry.messages][::-1]
    last_known = max((n for n, group in enumerate(groups) if group.origin is not None), default=-1)
    reached = next((index for index, entry in enumerate(originals) if entry.messages), 0)
    records: list[Any] = []
    for number, group in enumerate(groups):
        reached = len(originals) if number > last_known else max(reached, group.origin or 0)
        while systems and systems[-1] < reached and group.messages[0].role != "tool":
            records.append(originals[systems.pop()].source)
        original = None if group.origin is None else originals[group.origin]
        records.append(_record(form, group.messages, original))
    records += [originals[index].source for index in reversed(systems)]

    pairs = enumerate(zip(records, originals, strict=False))
    change = next((n for n, (new, old) in pairs if new is not old.source), len(originals))
    return records[:change] + [unsigned for new in records[change:] if (unsigned := _unsigned(new))]


def _with_unknown_content(new: Message, old: Message) -> Message:
    """Puts back content that the editor never showed, so that an edit does not remove it."""
    parts = list(new.parts)
    for place, part in enumerate(old.parts):
        if new.role == old.role and is_unknown_content(part) and part not in new.parts:
            parts.insert(place, part)
    return replace(new, parts=tuple(parts), engine=old.engine)


def _with_valid_additions(
    form: Form, messages: list[Message], old: Container[str]
) -> list[Message]:
    """Renames tool calls added at the end if this form's API would refuse their ids."""
    end = max((n + 1 for n, message in enumerate(messages) if message.id in old), default=0)
    taken, added = [message for message in messages[:end] if message.calls], messages[end:]
    calls = {call.id for message in added for call in message.calls}
    own = [message for message in added if not message.result or message.result.call_id in calls]
    renamed = {message.id: message for message in with_valid_tool_ids(taken + own, form.id_length)}
    return messages[:end] + [renamed.get(message.id, message) for message in added]


def _grouped(form: Form, messages: Sequence[Message], origins: Mapping[str, int]) -> list[_Group]:
    groups: list[_Group] = []
    for message in messages:
        origin = origins.get(message.id)
        if groups and form.joins(groups[-1].messages[-1], message):
            last = groups[-1]
            were_together = origin is not None and origin == last.origin
            if were_together or (message.role == "tool" and None in (origin, last.origin)):
                last.messages.append(message)
                groups[-1] = last if origin is None else last._replace(origin=origin)
                continue
        groups.append(_Group([message], origin))
    return groups


def _record(form: Form, messages: list[Message], original: Original | None) -> Any:
    if original is None:
        return form.write(messages)
    if [new.id for new in messages] == [old.id for old in original.messages]:
        return original.source
    before, after = form.write(original.messages), form.write(messages)
    record = _merge(original.source, before, after)
    if before["role"] != after["role"]:
        record = {key: record[key] for key in record if key not in _FIELDS_OF_A_ROLE} | after
    return record


def _merge(source: Source, before: Any, after: Any) -> Any:
    """Applies to `source` the change that turns `before` into `after`.

    Those two are the old and the new value as omni writes them. A field that omni does not know is
    in neither, so it is left alone.
    """
    if before == after:
        return source
    if isinstance(source.value, list) and after:
        return _merge_items(source.items(), _as_blocks(before), _as_blocks(after))
    if not all(isinstance(value, dict) for value in (source.value, before, after)):
        return after
    members = source.members()
    merged: dict[str, Any] = {k: v for k, v in members.items() if k in after or k not in before}
    for key, value in after.items():
        if key in members and key in before:
            merged[key] = _merge(members[key], before[key], value)
        elif key not in before or before[key] != value:
            merged[key] = value
    return merged


def _as_blocks(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _merge_items(sources: list[Source], before: list[Any], after: list[Any]) -> list[Any]:
    pairs = []
    for old in before:
        if source := next((s for s in sources if _corresponds(old, s.value)), None):
            sources.remove(source)
            pairs.append((old, source))
    merged = []
    for new in after:
        same = (pair for pair in pairs if pair[0] == new)
        edited = (pair for pair in pairs if _is_edit(pair, new) and pair[0] not in after)
        if pair := next(same, None) or next(edited, None):
            pairs.remove(pair)
        merged.append(_merge(pair[1], pair[0], new) if pair else new)
    return merged


def _corresponds(ours: Any, theirs: Any) -> bool:
    """Whether `theirs`, an item in the file, can be the one that omni read as `ours`."""
    match ours, theirs:
        case {"type": "text", "text": text}, {"text": other} | {"source": {"data": other}}:
            return bool(text == other)
        case {"function": _}, {"function": _} | {"custom": _}:
            return True
        case {"type": "tool_result"}, {"type": "tool_result"}:
            return bool(ours.get("tool_use_id") == theirs.get("tool_use_id"))
        case {"type": "document"}, {"source": {"type": "text"}}:
            return bool(ours == theirs)
    return bool(type_of(ours) == type_of(theirs) != "text")


def _is_edit(pair: tuple[Any, Source], new: Any) -> bool:
    old, source = pair
    if not type_of(new) == type_of(source.value) in ("text", "tool_result"):
        return False
    return isinstance(old.get("text", ""), str) and new.get("tool_use_id") == old.get("tool_use_id")


def _unsigned(record: Any) -> Any:
    """Returns the record without signed reasoning, or None if it held nothing else."""
    fields = plain(record)
    blocks = plain(fields.get("content"))
    signed = isinstance(blocks, list) and any(map(_is_reasoning, blocks))
    if not signed and not any(plain(fields.get(key)) for key in _SIGNED_FIELDS):
        return record
    members = record.members() if isinstance(record, Source) else record
    unsigned: dict[str, Any] = {key: members[key] for key in members if key not in _SIGNED_FIELDS}
    if signed:
        content = unsigned["content"]
        items = content.items() if isinstance(content, Source) else content
        unsigned["content"] = [item for item in items if not _is_reasoning(item)]
        if not unsigned["content"]:
            return None
    return unsigned


def _is_reasoning(block: Any) -> bool:
    return is_reasoning(plain(block))
