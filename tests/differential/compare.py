"""Turns the record of a run into text, in which only ids, times and paths are made alike."""

import json
import re
from difflib import SequenceMatcher

_HISTORY = ("messages", "input", "contents")
_VARYING = {
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "<id>",
    r"(?<=_)[0-9a-f]{24}\b": "<id>",  # The mock model's calls and messages have these.
    r"\bo-[0-9a-f]{24}\b": "<id>",  # omni names Gemini's sessions so.
    r"(?<=_)\d{13}_\d+\b": "<id>",  # Gemini puts the time into the id of a call.
    r'(?<=device_id\\":\\")\w+': "<id>",
    r'(?<=ref\\":\\")\w+': "<id>",
    r"(?m)(?<=^file .claude/scheduled_tasks.lock ).*": "<process and time>",
    r"((?<=omni jobs )|(?<=stays with session ))\w+": "<id>",
    r"(?<=Chunk ID: )\w+": "<id>",
    r"(?<=PGID: )\d+": "<pid>",
    r"(?<=/plans/)[\w-]+(?=\.md)": "<name>",
    r"(?<=Wall time: )[\d.]+": "<time>",
    r"(?<=duration_ms[:>]) ?\d+": "<time>",
    r"(?<=[Nn]ext run):? \w+ \d+ \d+:\d+\w+": "<time>",
    r"\d{4}-\d\d-\d\d(T[\d:.]+Z)?": "<time>",
}
_HANDLES = {
    r"agentId: (\w+)": "<agent>",
    r"Resuming agent (\w+)": "<agent>",
    r"with ID: (\w+)": "<job>",
    r"session ID (\d+)": "<job>",
    r"\(PID: (\d+)\)": "<job>",
    r"recurring job (\w+)": "<timer>",
}
"""Only the first such id is replaced, wherever it recurs, so one that changes is a difference."""
_CONTEXT_WORDS, _MOST_SHOWN = 12, 600


def text_of(record):
    """Returns every request in full, how often the user was asked, and the files."""
    lines = []
    for step in record.steps:
        when = "after" if step.is_after else "before"
        lines += [f"prompt {when}: {step.prompt}", f"asked {step.asked}"]
        for request in step.requests:
            lines += [f"request {request.path} {request.status}", *_request_lines(request.body)]
    lines += [f"file {name} {_json(content)}" for name, content in record.files.items()]
    return _made_alike("\n".join(lines) + "\n", record.root)


def _request_lines(body):
    for name, value in sorted(body.items()):
        if name in _HISTORY:
            yield from _history_lines(value)
        elif name != "client_metadata":  # Codex's telemetry, part of which depends on a race.
            for each in value if isinstance(value, list) else [value]:
                yield f"{name}: {_json(each)}"


def _history_lines(messages):
    """Anthropic's cache mark moves to whatever comes last, so it gets a line of its own."""
    mark = None
    for message in map(dict, messages):
        parts = message.pop("content", None) or message.pop("parts", ())
        yield f"message: {_json(message)}"
        # The APIs define a bare string as one block of text.
        for part in map(dict, [{"type": "text", "text": parts}] if type(parts) is str else parts):
            mark = part.pop("cache_control", None)
            yield f"  {_json(part)}"
    yield f"cache mark at the end: {_json(mark)}"


def _json(value):
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _made_alike(text, root):
    text = re.sub(re.sub("[-_]", "[-_]", root.name), "<root>", text)
    if key := re.search(r'prompt_cache_key: ".*"', text):
        text = text.replace(key[0], 'prompt_cache_key: "<first key>"')
    for pattern, name in _HANDLES.items():
        if first := re.search(pattern, text):
            text = re.sub(rf"(?<![\d.]){re.escape(first[1])}\b", name, text)
    for pattern, name in _VARYING.items():
        text = re.sub(pattern, name, text)
    return text


def differences(native, omni):
    """Returns each distinct difference once, since every request repeats the earlier ones."""
    steps = zip(native.split("\nprompt "), omni.split("\nprompt "), strict=True)
    found = (
        shown
        for theirs, ours in steps
        for lines in _unequal(theirs.splitlines(), ours.splitlines())
        for shown in _shown(*lines)
    )
    return list(dict.fromkeys(found))


def _unequal(native, omni, context=0):
    for group in SequenceMatcher(None, native, omni, context > 0).get_grouped_opcodes(context):
        yield native[group[0][1] : group[-1][2]], omni[group[0][3] : group[-1][4]]


def _shown(native, omni):
    if len(native) != len(omni):
        yield _side_by_side(native, omni)
        return
    for pair in zip(native, omni, strict=True):
        words = (re.split(r"(?<= )|(?<=\\n)", line) for line in pair)
        for theirs, ours in _unequal(*words, _CONTEXT_WORDS):
            yield _side_by_side(["".join(theirs)], ["".join(ours)])


def _side_by_side(native, omni):
    sides = {"native": native, "omni  ": omni}
    return "\n".join(f"{side} | {line[:_MOST_SHOWN]}" for side in sides for line in sides[side])
