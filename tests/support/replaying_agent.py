"""An ACP agent that sends the frames which a prompt lists in JSON, and replies with what it heard.

A frame with `sessionUpdate` is an update. Any other is a request, whose answer it waits for.
"""

import json
import sys

MODES = {"currentModeId": "work", "availableModes": [{"id": "work"}, {"id": "plan"}]}
COMMANDS = [{"name": "tidy", "description": "Tidies up", "input": {"hint": "FOLDER"}}]

incoming, heard = map(json.loads, sys.stdin), []


def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(**change):
    write(method="session/update", params={"sessionId": "only", "update": change})


def take(message):
    heard.append(message.get("params") or message.get("result"))
    if "method" in message and "id" in message:
        if message["method"] == "session/prompt":
            play(message["params"]["prompt"][-1].get("text", ""))
        result = {"protocolVersion": 1, "sessionId": "only", "stopReason": "end_turn"}
        write(id=message["id"], result=result | {"modes": MODES})
        if message["method"] == "session/new":
            update(sessionUpdate="available_commands_update", availableCommands=COMMANDS)


def play(text):
    frames = json.loads(text) if text.startswith("[{") else []
    if frames:
        heard.clear()
    for number, frame in enumerate(frames):
        if "sessionUpdate" in frame:
            update(**frame)
            continue
        write(id=f"asked-{number}", **frame)
        for message in incoming:
            take(message)
            if "result" in message:
                break
    update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": json.dumps(heard)})
    heard.clear()


if __name__ == "__main__":
    for each in incoming:
        take(each)
