"""An MCP server whose one tool asks the user to fill in a form, and returns their answer."""

import json
import sys

FORM = {
    "type": "object",
    "required": ["count", "size"],
    "properties": {
        "count": {"type": "integer", "title": "Count"},
        "size": {"type": "string", "title": "Size", "enum": ["S", "L"]},
        "note": {"type": "string", "title": "Note"},
    },
}


def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def serve():
    for request in map(json.loads, sys.stdin):
        result = {"tools": [{"name": "order", "inputSchema": {"type": "object"}}]}
        if request["method"] == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
            result = {"protocolVersion": request["params"]["protocolVersion"], **about}
        elif request["method"] == "tools/call":
            params = {"message": "What shall I order?", "requestedSchema": FORM}
            write(id="ask", method="elicitation/create", params=params)
            answer = json.dumps(json.loads(next(sys.stdin))["result"])
            result = {"content": [{"type": "text", "text": answer}]}
        if "id" in request:
            write(id=request["id"], result=result)


if __name__ == "__main__":
    serve()
