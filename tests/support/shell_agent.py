"""The smallest ACP agent with a tool: it runs the prompt's last line if that is `RUN command`.

It starts in milliseconds, for tests of files that need hundreds of turns and no real engine.
"""

import json
import subprocess
import sys


def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(what, **fields):
    change = {"sessionUpdate": what, **fields}
    write(method="session/update", params={"sessionId": "only", "update": change})


def answer(prompt):
    line = prompt[-1]["text"].splitlines()[-1]
    if line.startswith("RUN "):
        update("tool_call", toolCallId="call", title=line, kind="execute", status="in_progress")
        subprocess.run(["sh", "-c", line[4:]], stdin=subprocess.DEVNULL, capture_output=True)
        update("tool_call_update", toolCallId="call", status="completed")
    update("agent_message_chunk", content={"type": "text", "text": "done"})
    return {"stopReason": "end_turn"}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if request.get("method") == "session/prompt":
            write(id=request["id"], result=answer(request["params"]["prompt"]))
        elif "id" in request:
            write(id=request["id"], result={"protocolVersion": 1, "sessionId": "only"})
