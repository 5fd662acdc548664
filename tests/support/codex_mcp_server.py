"""An MCP server whose one tool returns a long text. It marks its directory as it starts.

Its arguments name more tools, which say that they only read.
"""

import json
import sys
from pathlib import Path

READS = {"readOnlyHint": True}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "notes", "version": "1"},
    },
    "tools/list": {
        "tools": [
            {"name": "dump", "description": "Dump notes", "inputSchema": {"type": "object"}},
            *(
                {"name": name, "inputSchema": {"type": "object"}, "annotations": READS}
                for name in sys.argv[1:]
            ),
        ]
    },
    "tools/call": {"content": [{"type": "text", "text": "né" * 100_000}]},
}

Path("mcp-started").touch()
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = RESULTS.get(request["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
