"""Changes the history and the settings of a running Claude Code, between turns.

The controls for the history are not documented, so every answer is checked.
"""

from uuid import uuid4

import trio

from omni_daemon.engines.base import Launch
from omni_daemon.engines.claude import settings
from omni_daemon.engines.claude.client import Client
from omni_daemon.engines.claude.feeding import Feed
from omni_daemon.engines.claude.records import RawLine, block_list
from omni_daemon.engines.claude.wire import Output
from omni_daemon.formats.anthropic_blocks import parts_of

# A job that ends at this moment starts a turn, which omni's hook refuses at once.
_PASSING_REFUSALS = ("turn_running", "commands_queued", "prompt_pending")
_RETRY_SECONDS = 0.01


async def rewind(client: Client, target: str, newest: str | None) -> bool:
    """Removes the line `target` and all after it."""
    while answer := await client.control(
        "rewind_conversation",
        target_message_uuid=target,
        last_seen_user_message_uuid=newest,
        allow_assistant_target=True,
    ):
        if answer.get("reason") not in _PASSING_REFUSALS:
            return bool(answer.get("rewound"))
        await trio.sleep(_RETRY_SECONDS)
    return False


async def feed(client: Client, fed: Feed, *, is_exact: bool) -> str | None:
    """Appends a line without calling the model or a hook. Returns its uuid."""
    if (message := fed.message) and message.role == "assistant":
        uuid = str(uuid4())
        model = message.model or "omni"
        body = {"role": "assistant", "id": message.id, "model": model, "content": fed.blocks}
        await client.write({"type": "assistant", "uuid": uuid, "message": body})
        return uuid
    if not (lines := await _append(client, fed.blocks)):
        return None
    own, *added = lines
    # It treats an image as a prompt's: it may scale it, and adds a line on where it saved it.
    if is_exact and parts_of(block_list(own["message"]["content"])) != parts_of(fed.blocks):
        return None
    if added and not await rewind(client, added[0]["uuid"], newest=own["uuid"]):
        return None
    return str(own["uuid"])


async def clear(client: Client) -> list[RawLine] | None:
    """Runs /clear with its hooks, and removes the command's lines. Returns those before them."""
    uuid = str(uuid4())
    lines: list[RawLine] = []
    was_reset = False

    def is_result(output: Output) -> bool:
        nonlocal was_reset
        was_reset |= output.type == "conversation_reset"
        if was_reset:
            lines.extend(filter(_is_in_history, output.entries))
        return was_reset and output.type == "result"

    message = {"role": "user", "content": "/clear"}
    await client.exchange({"type": "user", "uuid": uuid, "message": message}, is_result)
    first = next((place for place, raw in enumerate(lines) if raw["type"] == "user"), None)
    if first is None or not await rewind(client, lines[first]["uuid"], newest=uuid):
        return None
    return lines[:first]


async def set_model(client: Client, model: str | None) -> bool:
    """Claude Code adds three lines about /model, so a line goes before them at which to cut."""
    if not (lines := await _append(client, "The model changes here.")):
        return False
    mark = lines[0]["uuid"]
    is_set = await client.control("set_model", model=model) is not None
    return await rewind(client, mark, newest=mark) and is_set


async def set_effort(client: Client, launch: Launch) -> bool:
    if settings.EFFORT_VARIABLE in launch.env:
        return False
    wanted = {"effortLevel": launch.thinking}
    return await client.control("apply_flag_settings", settings=wanted) is not None


async def _append(client: Client, content: object) -> list[RawLine]:
    """Returns the line as it was recorded, and the user lines that were added after it.

    It waits for the line's empty result, since a later line could otherwise overtake it.
    """
    uuid = str(uuid4())
    line = {"type": "user", "uuid": uuid, "message": {"role": "user", "content": content}}
    lines: list[RawLine] = []

    def is_result(output: Output) -> bool:
        for raw in filter(_is_in_history, output.entries):
            if raw["uuid"] == uuid or (lines and raw.get("type") == "user"):
                lines.append(raw)
        return output.type == "result" and uuid in output.user_message_uuids

    await client.exchange(line | {"shouldQuery": False, "client_composed": True}, is_result)
    return lines


def _is_in_history(raw: RawLine) -> bool:
    return "uuid" in raw and not raw.get("isSidechain")
