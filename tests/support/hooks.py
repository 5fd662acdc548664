"""Hooks in each engine's own settings."""

import json

import trio

from tests.support.codex import trust_hooks


def adding(event):
    output = {"hookEventName": event, "additionalContext": f"xyz{event}"}
    return f"echo '{json.dumps({'hookSpecificOutput': output})}'"


def table_of(commands, **group):
    return {
        event: [{"hooks": [{"type": "command", "command": f"cat >/dev/null; {command}"}], **group}]
        for event, command in commands.items()
    }


def install(sealed, engine, commands, **group):
    path = sealed.home / f".{engine}" / ("hooks.json" if engine == "codex" else "settings.json")
    path.parent.mkdir(exist_ok=True)
    settings = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(settings | {"hooks": table_of(commands, **group)}))
    if engine == "codex":
        trio.run(trust_hooks, sealed)
