"""An MCP server with one tool, which asks the daemon for what a slim has masked.

    python -I -S unmask_server.py SOCKET PROTOCOL

It names no session. The daemon sees which engine it runs under, and answers for that one's alone.
An engine waits for it to start, so it imports little.
"""

import json
import os
import socket
import sys

_TOOL = {
    "name": "unmask",
    "description": (
        "Returns the original of a tool output or input that this conversation shows as "
        "`[masked by omni: ..., ref REF]`. Old ones are masked to save space. The original is as "
        "it was then, so read a file again before you change it. Never write such a mask yourself."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "ref": {"type": "string", "description": "The ref in the mask."},
            "page": {"type": "integer", "description": "For a long original. The first is 1."},
        },
        "required": ["ref"],
    },
    "annotations": {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False},
    "_meta": {"anthropic/alwaysLoad": True},
}
_NO_METHOD = -32601


def ask_daemon(arguments: object) -> bytes:
    """Returns the line with its answer."""
    requests = {"hello": {"protocol": int(sys.argv[2])}, "session.unmask": arguments}
    # A socket's whole path may be too long for an address.
    folder, name = os.path.split(sys.argv[1])
    os.chdir(folder)
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answers:
        connection.connect(name)
        for number, (method, params) in enumerate(requests.items()):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            connection.sendall(json.dumps(request).encode() + b"\n")
            answer = answers.readline()
    return answer


def unmask(ref: object, page: object) -> object:
    try:
        answer = json.loads(ask_daemon({"ref": ref, "page": page}))
    except (OSError, ValueError) as error:
        answer = {"error": {"message": f"omni cannot be reached: {error}"}}
    if "error" in answer:
        return {"content": [{"type": "text", "text": answer["error"]["message"]}], "isError": True}
    original = answer["result"]
    text = original["text"] or "(no text)"
    if original["pages"] > 1:
        text += f"\n[page {page} of {original['pages']}]"
    content: list[object] = [{"type": "text", "text": text}]
    for each in original["attachments"]:
        if each["media_type"].startswith("image/"):
            content.append({"type": "image", "mimeType": each["media_type"], "data": each["data"]})
        else:
            file = {"uri": f"omni:{ref}", "mimeType": each["media_type"], "blob": each["data"]}
            content.append({"type": "resource", "resource": file})
    return {"content": content}


def answer_to(request: object) -> dict[str, object]:
    match request:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "omni", "version": "1"}}
            return {"result": {"protocolVersion": version, **about}}
        case {"method": "ping"}:
            return {"result": {}}
        case {"method": "tools/list"}:
            return {"result": {"tools": [_TOOL]}}
        case {"method": "tools/call", "params": {"name": "unmask", "arguments": dict(given)}}:
            return {"result": unmask(given.get("ref"), given.get("page") or 1)}
    return {"error": {"code": _NO_METHOD, "message": "There is no such method or tool."}}


def main() -> None:
    for line in sys.stdin.buffer:
        if line.strip() and "id" in (request := json.loads(line)):
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer_to(request)}))
            sys.stdout.flush()


if __name__ == "__main__":
    main()
