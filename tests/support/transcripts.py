"""Session files as Claude Code writes them."""

import json
import uuid
from datetime import UTC, datetime
from pathlib import Path

from omni_daemon.engines.claude.paths import project_folder

START = datetime(2025, 3, 1, tzinfo=UTC).timestamp()
OWN_COMMANDS = {
    "claude": ["--print", "--allowedTools=Bash"],
    "codex": ["exec", "--skip-git-repo-check", "--sandbox=danger-full-access", "-"],
    "gemini": ["--approval-mode=yolo", "--model=gemini-3-flash-preview"],
}
"""The arguments with which each engine runs one turn by itself and writes its session file."""


class ClaudeFile:
    """Each line follows the one before it, unless it is given a `parent`."""

    def __init__(self, env, cwd, *texts):
        self.id, self.cwd = str(uuid.uuid4()), str(cwd)
        self.path = project_folder(env, self.cwd) / f"{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()
        self.uuids = []
        self.chat(*texts)

    @classmethod
    def at(cls, path, cwd):
        """Goes on with a file that exists."""
        file = cls.__new__(cls)
        file.path, file.id, file.cwd = Path(path), Path(path).stem, str(cwd)
        lines = map(json.loads, file.path.read_text().splitlines())
        file.uuids = [line["uuid"] for line in lines if "uuid" in line]
        return file

    def chat(self, *texts, **first):
        """Prompts and replies in turn."""
        for number, text in enumerate(texts):
            self.say(("user", "assistant")[number % 2], text, **({} if number else first))

    def say(self, role, content, reply=None, **fields):
        message = {"role": role, "content": content}
        if role == "assistant":
            message |= {"id": reply or f"msg_{uuid.uuid4().hex}", "model": "claude-opus-5-6"}
        return self.add(type=role, message=message, **fields)

    def call(self, call_id, **fields):
        block = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": call_id}}
        return self.say("assistant", [block], **fields)

    def result(self, call_id, text, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
        return self.say("user", [block], **fields)

    def compact(self, summary, after=None):
        links = {"parentUuid": None, "logicalParentUuid": after or self.uuids[-1]}
        self.add(type="system", subtype="compact_boundary", **links)
        self.say("user", summary, isCompactSummary=True)

    def add(self, parent=None, **fields):
        moment = datetime.fromtimestamp(START + len(self.uuids), UTC).isoformat()
        line = {"uuid": str(uuid.uuid4()), "parentUuid": parent or [None, *self.uuids[-1:]][-1]}
        self.write(line | {"sessionId": self.id, "cwd": self.cwd, "timestamp": moment} | fields)
        self.uuids.append(line["uuid"])
        return line["uuid"]

    def write(self, line):
        with open(self.path, "a") as file:
            file.write(json.dumps(line) + "\n")
