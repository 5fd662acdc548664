"""Every other command and interface, at the usual size and at ten times that."""

import json
from functools import partial

from tests.bench import figures
from tests.bench.figures import in_turns, timed
from tests.bench.peers import PROMPT
from tests.bench.place import new_place, take_turn
from tests.bench.seeding import conversation, seed
from tests.support.control import GATE_OFF, Http
from tests.support.editor import Editor
from tests.support.repository import Repository

_MESSAGES, _SESSIONS, _FILES = 200, 100, 200
_ROUNDS = 5


def _commands(place, session, messages):
    """Each group leaves the session as it found it. A `send` is timed to the command's end."""
    root, other = place.sealed.root, seed(place, messages)
    (root / "plan").write_text(f"pick 0\ndrop 1\npick 2-{messages - 1}")
    chat = [{"role": each.role, "content": each.text} for each in conversation(messages)]
    (root / "chat.json").write_text(json.dumps(chat))
    names = {"S": session, "OTHER": other, "PLAN": root / "plan", "FILE": root / "chat.json"}
    for group in (
        ["--help"],
        ["daemon status"],
        ["new"],
        ["ls --tree"],
        ["ls --json"],
        ["ls -n 10"],
        ["show S --all"],
        ["context S"],
        ["log S"],
        ["inbox"],
        ["queue S"],
        ["wait S"],
        ["search message-17"],
        ["diff S OTHER"],
        ["export S"],
        ["export S --format markdown"],
        ["import --again FILE"],
        ["draft S --set words"],
        ["set S --name bench"],
        ["pause S", "unpause S"],
        ["edit-history S --plan PLAN", "undo S"],
        ["ask S ping"],
        ["rerun S -1 ping", "rm . --yes"],
        ["send OTHER ping --timeout 60"],
        ["send -F FILE ping"],
    ):
        lines = ([names.get(word, word) for word in line.split()] for line in group)
        yield {f"`{g}`": partial(timed, place, *w) for g, w in zip(group, lines, strict=True)}


def _http(place, session):
    http = Http(place)

    def rerun():
        milliseconds = timed(lambda: forks.append(http.rerun(session, -1, PROMPT).body))
        place("wait", forks[-1]["sessionId"])
        return milliseconds

    forks = []
    yield {"HTTP: `GET /sessions`": partial(timed, http, "GET", "/sessions")}
    yield {"HTTP: `GET /session/:id`": partial(timed, http, "GET", f"/session/{session}")}
    yield {"HTTP: a rerun, until its answer": rerun}


def _acp(place, session):
    editor = Editor(place, check=False)
    place_of = {"cwd": editor.cwd, "mcpServers": []}
    yield {"ACP: start and `initialize`": partial(timed, Editor, place, check=False)}
    yield {"ACP: `session/list`": partial(timed, editor.call, "session/list")}
    yield {"ACP: `session/new`": partial(timed, editor.call, "session/new", **place_of)}
    yield {"ACP: `session/load`": partial(timed, editor.load, session)}
    yield {"ACP: a prompt, to the model": partial(place.to_model, editor.prompt, PROMPT)}


def _starts(place, messages):
    session, daemon = seed(place, messages, engine="claude"), place.connect()
    send = partial(place.to_model, place, "send", session, PROMPT, holding=messages)

    def released():
        place.release_engines()
        return send()

    def first_command():
        place("daemon", "stop")
        return timed(place, "ls")

    take_turn(daemon, PROMPT, session)
    yield {"`send` to a live Claude Code, to the model": send}
    yield {"`send` to a released one, to the model": released}
    yield {"`ls` with no daemon running": first_command}


def _column(scale, is_in_git):
    messages = _MESSAGES * scale
    with new_place() as place:
        if is_in_git:
            files = {f"d{n // 40}/f{n}.txt": f"{n}\n" * 500 for n in range(_FILES * scale)}
            Repository(place.project, place.sealed.home).init(files)
        place.configure(chat="context_tokens = 1000000", tables=GATE_OFF)
        seed(place, _MESSAGES, _SESSIONS * scale)
        session, column = seed(place, messages), {}
        place.let_index_catch_up()
        for groups in (
            _commands(place, session, messages),
            _http(place, session),
            _acp(place, session),
            _starts(place, messages),
        ):
            for group in groups:
                column |= zip(group, in_turns(_ROUNDS, *group.values()), strict=True)
        return column


def main():
    columns = [_column(1, False), _column(1, True), _column(10, True)]
    usual = f"{_SESSIONS} sessions of {_MESSAGES} messages"
    titles = usual, f"In a repository of {_FILES} files", "Ten times the sessions, length and files"
    figures.print_heading("Other commands and interfaces", "Work", *titles)
    for work in columns[0]:
        figures.print_row(work, *(f"{figures.number(c[work].median)} ms" for c in columns))
