"""Sends a message to a new omni session and prints the reply as it comes.

python3 send.py "why does the build fail?"
"""

import json
import os
import socket
import subprocess
import sys

status = json.loads(subprocess.check_output(["omni", "daemon", "start", "--json"]))
daemon = socket.socket(socket.AF_UNIX)
daemon.connect(status["socket"])


def request(method, **params):
    line = json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
    daemon.sendall(line.encode() + b"\n")


request("hello", protocol=1, client="send.py", cwd=os.getcwd(), env=dict(os.environ))
request("send", text=sys.argv[1], new=True, follow=True)

for line in daemon.makefile("rb"):
    match json.loads(line):
        case {"error": error}:
            sys.exit(error["message"])
        case {"params": {"event": {"type": "delta", "kind": "text", "text": text}}}:
            print(text, end="", flush=True)
        case {"params": {"event": {"type": "inbox_added", "item": item}}}:
            print(f"{item['summary']}: `omni approve {item['id']}`", file=sys.stderr)
        case {"params": {"event": {"type": "turn_ended", "outcome": outcome}}}:
            print()
            problem = outcome["problem"] or {"message": "The turn was stopped."}
            sys.exit(0 if outcome["status"] == "idle" else problem["message"])
sys.exit("The connection to the daemon was lost.")
