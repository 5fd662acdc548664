import json
from itertools import zip_longest

from omni_daemon.engines.base import Target
from omni_daemon.engines.claude.adapter import ClaudeAdapter
from omni_daemon.engines.events import Ended, Said
from omni_daemon.mock_model import flatten
from omni_protocol.messages import Attachment, Message, Text, ToolResult
from tests.support.driver import of_type

CLAUDE = ClaudeAdapter()
PIXEL = Attachment(
    "image/png",
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
)


def _parts(parts):
    return tuple(Text(part) if isinstance(part, str) else part for part in parts)


def user(*parts, **fields):
    return Message("user", _parts(parts), **fields)


def reply(*parts, **fields):
    return Message("assistant", _parts(parts), **fields)


def result(call_id, *parts):
    return Message("tool", (ToolResult(call_id, _parts(parts)),))


def tool(name, **arguments):
    """The scripted model's order to make this call."""
    return f"TOOL {name} {json.dumps(arguments)}"


def said(events):
    return [event.message for event in of_type(Said, events)]


def results(events):
    return [message.result for message in said(events) if message.result]


async def exact_turn(driver, model, prompt, allow=None):
    """Runs a turn that must end well, with the model's last request equal to the context."""
    events = await driver.turn(prompt, allow)
    assert events[-1] == Ended(), events[-1]
    for got, shown in zip_longest(model.last.items, flatten(driver.context[:-1])):
        assert got == shown, f"The model got {got!r:.500} in place of {shown!r:.500}"
    return events


async def reload(driver, context):
    driver.context = list(CLAUDE.adapt(context, Target()).messages)
    return await driver.engine.reload(tuple(driver.context))


def wire(request):
    """Tools, instructions and each message as bytes, less the cache marker that moves."""

    def blocks(content):
        listed = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return [{k: v for k, v in block.items() if k != "cache_control"} for block in listed]

    messages = [each | {"content": blocks(each["content"])} for each in request.body["messages"]]
    return [json.dumps(part) for part in (request.body["tools"], request.body["system"], *messages)]


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
