"""An MCP server with one tool, which takes a second to start. It marks its directory then."""

import json
import sys
import time
from pathlib import Path

name = sys.argv[1]
results = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": name, "version": "1"},
    },
    "tools/list": {
        "tools": [{"name": "look_up", "description": "Looks up", "inputSchema": {"type": "object"}}]
    },
}

time.sleep(1)
Path(f"{name}.ran").touch()
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
