"""Changing course in a set-up like a real user's, where starting an engine is dear.

Each send follows the command before it at once, so any work which that left is counted.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

from omni_protocol import events
from omni_protocol.requests.send import Send
from omni_protocol.requests.show import Show
from tests.bench import figures
from tests.bench.figures import in_turns
from tests.bench.peers import PROMPT
from tests.bench.place import PERSON_SECONDS, new_place
from tests.bench.seeding import conversation, seed
from tests.support import hooks
from tests.support.omni import eventually, until

_MESSAGES = 300
_SERVERS = ("tickets", "wiki")
# Gemini's server runs no hook at the start of a session.
_HOOK_EVENTS = {"claude": "SessionStart", "codex": "SessionStart", "gemini": "BeforeAgent"}
_MARKS = [f"{name}.ran" for name in (*_SERVERS, "hook")]


def _add_servers_and_hook(sealed):
    program = str(Path(__file__).with_name("slow_mcp_server.py"))
    servers = {
        name: {"command": sys.executable, "args": ["-IS", program, name]} for name in _SERVERS
    }
    for engine, event in _HOOK_EVENTS.items():
        hooks.install(sealed, engine, {event: "touch hook.ran"})
    for path in (sealed.home / ".claude.json", sealed.home / ".gemini/settings.json"):
        settings = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(settings | {"mcpServers": servers}))
    with open(sealed.home / ".codex/config.toml", "a") as file:
        for name, server in servers.items():
            file.write(f"\n[mcp_servers.{name}]\n")
            file.writelines(f"{key} = {json.dumps(value)}\n" for key, value in server.items())


class _Session:
    """Each measure returns the milliseconds from the start of its last command to the request."""

    def __init__(self, place, peer):
        self._place = place
        self._id = seed(place, _MESSAGES, engine=peer.settings.engine, model=peer.settings.model)

    def _timed(self, command, *words):
        place = self._place
        return place.to_model(place, command, self._id, *words, PROMPT, holding=_MESSAGES)

    def _begin_reply(self):
        daemon = self._place.connect()
        daemon.call(Send(text="HANG", session=self._id, follow=True))
        until(daemon, events.Delta, lambda event: "w2" in event.text)
        daemon.close()

    def send(self):
        return self._timed("send")

    def send_now(self):
        self._begin_reply()
        return self._timed("send", "--now")

    def after_interrupt(self):
        self._begin_reply()
        self._place("interrupt", self._id)
        return self.send()

    def after_undo(self):
        self._place("undo", self._id)
        return self.send()

    def after_edit(self):
        """The plan rewrites the last prompt, and keeps its reply."""
        last = self._place.connect().call(Show(session=self._id, last=1)).messages[-1].index
        plan = f"pick 0-{last - 2}\nedit {last - 1}\npick {last}\n"
        rewrite = f"text = {plan!r} if 'pick' in text else 'Edited.'"
        self._place("edit-history", self._id, env=self._place.editor(rewrite))
        return self.send()

    def rerun(self):
        time.sleep(PERSON_SECONDS)
        return self._timed("rerun", "-1")


def _require_set_up_in_use(place, start):
    """A figure means nothing if the engine ignored the servers or the hook."""
    for mark in _MARKS:
        (place.project / mark).unlink(missing_ok=True)
    start()
    eventually(lambda: all((place.project / mark).exists() for mark in _MARKS), "the set-up to run")


def _compare(place, peer, rounds):
    session, own = _Session(place, peer), peer.seed(conversation(_MESSAGES))
    _require_set_up_in_use(place, session.send)
    sends = {
        "`send --now`": session.send_now,
        "`send` after `interrupt`": session.after_interrupt,
        "`send` after `undo`": session.after_undo,
        "`send` after an edit of the last turn": session.after_edit,
    }
    theirs = partial(place.to_model, holding=_MESSAGES)
    *ours, rerun, resume, fork = in_turns(
        rounds,
        *sends.values(),
        session.rerun,
        partial(theirs, peer.resume, own),
        partial(theirs, peer.rerun, own),
        pause=0.2,
    )
    for work, figure in zip(sends, ours, strict=True):
        figures.faster(f"{work}, {peer.name}", figure, peer.labels[1], resume)
    figures.faster(f"`rerun` with TEXT, {peer.name}", rerun, peer.labels[2], fork)


def main(most_rounds=3):
    title = f"A lived-in set-up: two MCP servers that take 1 s, a hook, {_MESSAGES} messages"
    figures.comparisons(title)
    with new_place() as place:
        _add_servers_and_hook(place.sealed)
        for peer, rounds in (place.claude, 3), (place.codex, 3), (place.gemini, 2):
            _compare(place, peer, min(rounds, most_rounds))
            place("daemon", "stop")  # Its engines would take memory from the next peer's.
