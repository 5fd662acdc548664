"""Writes a context as a rollout that `codex resume` shows in full."""

import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from omni_daemon.engines.base import Handover, Launch
from omni_daemon.engines.codex import errors, hook_context, settings, truncation, trust
from omni_daemon.engines.codex.paths import ORIGINATOR, codex_home
from omni_daemon.engines.codex.records import METADATA, Json, to_items
from omni_daemon.engines.codex.session_file import UserSetup
from omni_daemon.engines.common.timestamps import format_time
from omni_daemon.formats.data_urls import data_url
from omni_protocol.messages import Attachment, Message, Text, Thinking, ToolCall, new_message_id


def hand_over(
    codex: list[str], launch: Launch, context: Sequence[Message], own: settings.UserSetup
) -> Handover:
    # The interface refuses a thread that does not name its provider.
    provider = own.settings.get("model_provider") or "openai"
    thread = str(uuid.uuid4())
    name = time.strftime(f"sessions/%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S-{thread}.jsonl")
    path = codex_home(launch.env) / name
    command = [*codex, "resume", thread, *_options(launch, own, path)]
    path.parent.mkdir(parents=True, exist_ok=True)
    now = time.time()
    with path.open("xb") as file:
        for ordinal, line in enumerate(_lines(thread, now, launch, context, provider)):
            place = {"timestamp": format_time(now), "ordinal": ordinal}
            file.write(msgspec.json.encode(place | line) + b"\n")
    return Handover(command, path, ["resume", thread])


def _options(launch: Launch, own: settings.UserSetup, rollout: Path) -> Iterator[str]:
    # Codex's shared server has an environment of its own, and would go on writing to the file.
    yield from ("--no-daemon", "--cd", launch.cwd)
    if launch.model:
        yield f"--model={launch.model}"
    if sandbox := settings.SANDBOXES.get(launch.permissions):
        yield f"--sandbox={sandbox}"
    if policy := settings.APPROVAL_POLICIES.get(launch.permissions):
        yield f"--ask-for-approval={policy}"
    config: Json = {"model_reasoning_effort": launch.thinking} if launch.thinking else {}
    if launch.permissions == "auto":
        config["approvals_reviewer"] = settings.reviewer(launch)
    yield from settings.options(
        config | trust.config(launch) | settings.limits(launch, own, rollout)
    )


def header_of(thread: str, now: float, launch: Launch) -> Json:
    return {
        "id": thread,
        "session_id": thread,
        "timestamp": format_time(now),
        "cwd": launch.cwd,
        "originator": ORIGINATOR,
        "cli_version": errors.TESTED_VERSION,
    }


def _lines(
    thread: str, now: float, launch: Launch, context: Sequence[Message], provider: str
) -> Iterator[Json]:
    header = header_of(thread, now, launch)
    header |= {"source": "cli", "model_provider": provider, "history_mode": "paginated"}
    yield {"type": "session_meta", "payload": header}
    if launch.system:
        content = [{"type": "input_text", "text": launch.system}]
        item = {"type": "message", "role": "developer", "content": content}
        yield {
            "type": "response_item",
            "payload": item,
            "omni": UserSetup(id=new_message_id(), time=time.time()),
        }

    def event(kind: str, **fields: object) -> Json:
        return {"type": "event_msg", "payload": {"type": kind, "turn_id": turn, **fields}}

    turn = None
    calls: dict[str, ToolCall] = {}
    for message, items in to_items(context):
        if turn is None or message.role == "user":
            if turn:
                yield event("task_complete")
            turn = str(uuid.uuid4())
            yield event("task_started")
        yield from (_item_line(message, item) for item in items)
        calls.update((call.id, call) for call in message.calls)
        for shown in _shown(message, calls):
            item, when = {"id": str(uuid.uuid4()), **shown}, int(message.time * 1000)
            yield event("item_completed", thread_id=thread, item=item, completed_at_ms=when)
    if turn:
        yield event("task_complete")


def _item_line(message: Message, item: Json) -> Json:
    own = UserSetup.of(message)
    line = {"type": "response_item", "payload": item, "omni": own}
    if item.get("role") == "developer":
        line["payload"] = item | {METADATA: {"content_item_kinds": [hook_context.LABEL]}}
    if result := message.result:
        own.is_error = result.is_error
        budget = max(truncation.cost(result.content), truncation.budget(truncation.USUAL_LIMIT))
        line["metadata"] = {"fallback_token_limit_override": budget}
    return line


def _shown(message: Message, calls: dict[str, ToolCall]) -> Iterator[Json]:
    """Yields what the screen shows of a message. The model gets none of it."""
    if result := message.result:
        # Only an MCP call is shown with a name and arguments of any kind.
        call = calls[result.call_id]
        yield {
            "type": "McpToolCall",
            "server": "tool",
            "tool": call.name,
            "arguments": call.input,
            "status": "failed" if result.is_error else "completed",
            "result": {"content": [{"type": "text", "text": message.text}]},
        }
    elif message.role == "user":
        content = [
            {"type": "text", "text": part.text}
            if isinstance(part, Text)
            else {"type": "image", "image_url": data_url(part)}
            for part in message.parts
            if isinstance(part, Text | Attachment) and not part.expansion
        ]
        yield {"type": "UserMessage", "content": content}
    else:
        for part in message.parts:
            if isinstance(part, Text):
                yield {"type": "AgentMessage", "content": [{"type": "Text", "text": part.text}]}
            elif isinstance(part, Thinking) and part.text:
                yield {"type": "Reasoning", "summary_text": [part.text], "raw_content": []}
