"""A small ACP agent that calls the scripted model at the address in its argument.

It starts in milliseconds. Like pi-acp, it sends a command's output only in `_meta`, sends a banner
as a reply, and ends a turn as usual when the model refuses it.
"""

import json
import queue
import subprocess
import sys
import threading
from http.client import HTTPConnection

BASH = {"name": "bash", "parameters": {"type": "object", "properties": {}}}
BANNER = "light 1.0"
SESSION = {"sessionId": "only", "_meta": {"piAcp": {"startupInfo": BANNER}}}
OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]

messages, answers = [], queue.Queue()


def write(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


def update(what, **fields):
    change = {"sessionUpdate": what, **fields}
    write(method="session/update", params={"sessionId": "only", "update": change})


def deltas():
    connection = HTTPConnection(sys.argv[1].removeprefix("http://"))
    tools = [{"type": "function", "function": BASH}]
    body = {"model": "scripted", "stream": True, "messages": messages, "tools": tools}
    connection.request("POST", "/v1/chat/completions", json.dumps(body))
    for line in connection.getresponse():
        if line.startswith(b"data: {"):
            yield from (choice["delta"] for choice in json.loads(line[6:])["choices"])


def reply():
    text, calls = "", []
    for delta in deltas():
        calls += delta.get("tool_calls", ())
        if piece := delta.get("content"):
            text += piece
            update("agent_message_chunk", content={"type": "text", "text": piece})
    messages.append({"role": "assistant", "content": text or None, "tool_calls": calls or None})
    return calls


def run(call):
    given, named = json.loads(call["function"]["arguments"]), {"toolCallId": call["id"]}
    tool = {**named, "title": "bash", "kind": "execute", "rawInput": given}
    params = {"sessionId": "only", "toolCall": tool, "options": OPTIONS}
    write(id=call["id"], method="session/request_permission", params=params)
    if answers.get()["outcome"].get("optionId") != "allow_once":
        update("tool_call_update", **named, status="failed")
        return "Refused."
    output = subprocess.getoutput(f"exec </dev/null; {given['command']}")
    for piece in output[:1], output[1:]:
        update("tool_call_update", **named, _meta={"terminal_output": {"data": piece}})
    update("tool_call_update", **named, status="completed")
    return output


def turn(request):
    if not messages:
        update("agent_message_chunk", content={"type": "text", "text": BANNER})
    messages.append({"role": "user", "content": request["params"]["prompt"]})
    while calls := reply():
        for call in calls:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": run(call)})
    write(id=request["id"], result={"stopReason": "end_turn"})


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        match request.get("method"):
            case None:
                answers.put(request["result"])
            case "session/prompt":
                threading.Thread(target=turn, args=[prompt := request], daemon=True).start()
            case "session/cancel":
                write(id=prompt["id"], result={"stopReason": "cancelled"})
            case _:
                write(id=request["id"], result={"protocolVersion": 1, **SESSION})
