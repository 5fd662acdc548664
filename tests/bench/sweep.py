"""Every other command and interface, at the usual size and at ten times that."""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

from omni_protocol.messages import Message
from omni_protocol.requests.context_sizes import MeasureContext
from omni_protocol.requests.daemon import GetStatus
from omni_protocol.requests.rewind import PreviewRewind
from omni_protocol.requests.set import GetMenu
from omni_protocol.requests.show import ListTurns, Show
from omni_protocol.requests.versions import ListVersions
from omni_protocol.requests.watch import Subscribe
from tests.bench import figures
from tests.bench.figures import timed
from tests.bench.peers import PROMPT
from tests.bench.place import new_place, take_turn
from tests.bench.seeding import conversation, repeated, seed
from tests.bench.sizes import read_session
from tests.support.control import GATE_OFF, Http
from tests.support.editor import Editor
from tests.support.repository import Repository

_MESSAGES, _SESSIONS, _FILES = 200, 100, 200
_ROUNDS = 3
# Work that takes longer than this is not repeated further, which keeps the run short.
_ENOUGH_MILLISECONDS = 400
_PROBE_SECONDS = 0.005

# Each group leaves the session as it found it. A `send` is timed to the command's end.
_COMMANDS = (
    ["--help"],
    ["daemon status"],
    ["new"],
    ["ls --tree"],
    ["ls --json"],
    ["show S"],
    ["show S --all"],
    ["show S --turns"],
    ["show S 20-60"],
    ["context S"],
    ["log S"],
    ["inbox"],
    ["queue S"],
    ["jobs S"],
    ["wait S"],
    ["usage --by session"],
    ["search function"],
    [r"search --regex fails?\s+in\s+\d"],
    ["diff S OTHER"],
    ["diff S OTHER --words"],
    ["export S -o EXPORT"],
    ["export S --format markdown"],
    ["export S --format html"],
    ["export S --format openai -o FILE"],
    ["import --again EXPORT"],
    ["draft S --set words"],
    ["set S --name bench"],
    ["pause S", "unpause S"],
    ["edit-history S --replace the THE", "log S -p -n 1", "diff S@0", "undo S"],
    ["edit-history S --drop 1", "undo S --to 0"],
    ["edit-history S --slim", "undo S --to 0"],
    ["edit-history S --plan PLAN --dry-run"],
    ["edit-history S --turns --dry-run"],
    ["edit-history S --range 20-60 --dry-run"],
    ["undo S --to-message 20", "undo S --to 0"],
    ["fork S"],
    ["ask S ping"],
    ["rerun S -1 ping", "rm . --yes"],
    ["send OTHER ping --timeout 60"],
    ["blame d0/f0.txt"],
    ["send -F FILE ping"],
    ["export OTHER --format native -e claude"],
    ["edit-history --native -e claude --replace e E"],
)


def _count(entries):
    return sum(isinstance(entry, Message) for entry in entries)


def _commands(place, session, other, entries):
    root = place.sealed.root
    (root / "plan").write_text(f"pick 0\ndrop 1\npick 2-{_count(entries) - 1}")
    files = {"PLAN": root / "plan", "FILE": root / "chat.json", "EXPORT": root / "export.json"}
    names = {"S": session, "S@0": f"{session}@0", "OTHER": other, **files}
    # This editor leaves a plan as it is.
    command = partial(place, env={"OMNI_EDITOR": "true"})
    for group in _COMMANDS:
        lines = ([names.get(word, word) for word in line.split()] for line in group)
        yield {f"`{g}`": partial(timed, command, *w) for g, w in zip(group, lines, strict=True)}


def _socket(place, session):
    """These are what the chat asks as it opens a session, the time machine and the context."""
    daemon = place.connect()
    latest = take_turn(daemon, PROMPT, session)
    for work, request in {
        "the last 50 messages": Show(session=session, brief=True),
        "the last 50 turns": ListTurns(session=session),
        "all turns": ListTurns(session=session, last=None),
        "the forks' versions": ListVersions(session=session),
        "a preview of rewinding files": PreviewRewind(session=latest, message="last-user"),
        "the context's sizes": MeasureContext(session=session),
        "the engine's menu": GetMenu(session=session),
        "a subscription": Subscribe(session=session),
    }.items():
        yield {f"Socket: {work}": partial(timed, daemon.call, request)}
    daemon.close()


def _http(place, session):
    http = Http(place)

    def get(path):
        with closing(http.open("GET", path)) as response:
            assert response.status == 200 and response.read()

    def rerun():
        milliseconds = timed(lambda: forks.append(http.rerun(session, -1, PROMPT).body))
        place("wait", forks[-1]["sessionId"])
        return milliseconds

    forks = []
    yield {"HTTP: `GET /sessions`": partial(timed, get, "/sessions")}
    yield {"HTTP: `GET /session/:id`": partial(timed, get, f"/session/{session}")}
    yield {"HTTP: a rerun, until its answer": rerun}


def _acp(place, session):
    editor = Editor(place, check=False)
    place_of = {"cwd": editor.cwd, "mcpServers": []}
    yield {"ACP: start and `initialize`": partial(timed, Editor, place, check=False)}
    yield {"ACP: `session/list`": partial(timed, editor.call, "session/list")}
    yield {"ACP: `session/new`": partial(timed, editor.call, "session/new", **place_of)}
    yield {"ACP: `session/load`": partial(timed, editor.load, session)}
    yield {"ACP: a prompt, to the model": partial(place.to_model, editor.prompt, PROMPT)}


def _claude(place, entries):
    session, daemon = seed(place, entries, engine="claude"), place.connect()
    send = partial(place.to_model, place, "send", session, PROMPT, holding=2)

    def after_an_edit():
        place("edit-history", session, "--replace", PROMPT, "other words")
        return send()

    take_turn(daemon, PROMPT, session)
    yield {"`send` to a live Claude Code, to the model": send}
    yield {"The same after an edit": after_an_edit}


def groups(place, entries):
    session, other = seed(place, entries), seed(place, entries)
    place.let_index_catch_up()
    yield from _commands(place, session, other, entries)
    yield from _socket(place, session)
    yield from _http(place, session)
    yield from _acp(place, session)
    yield from _claude(place, entries)


def _watched(daemon, work):
    """Returns the work's time, and the longest that another client waited for the daemon."""
    with ThreadPoolExecutor(1) as pool:
        done, longest = pool.submit(work), 0
        while not done.done():
            longest = max(longest, timed(daemon.call, GetStatus()))
            time.sleep(_PROBE_SECONDS)
    return done.result(), longest


def _measure(daemon, group):
    """Returns each work's time and stall. The first round is only for the stall."""
    stalls = {name: _watched(daemon, work)[1] for name, work in group.items()}
    times = {name: [] for name in group}
    for _ in range(_ROUNDS):
        for name, work in group.items():
            times[name].append(work())
        if sum(map(sum, times.values())) > _ENOUGH_MILLISECONDS:
            break
    return {name: (statistics.median(times[name]), stalls[name]) for name in group}


@contextmanager
def lived_in_place(scale, real_files=()):
    with new_place() as place:
        files = {f"d{n // 40}/f{n}.txt": f"{n}\n" * 500 for n in range(_FILES * scale)}
        Repository(place.project, place.sealed.home).init(files)
        place.configure(chat="context_tokens = 1000000", tables=GATE_OFF)
        seed(place, _MESSAGES, _SESSIONS * scale)
        if real_files:
            place("import", "-C", place.project, *real_files)
        yield place


def _column(entries, scale, real_files=()):
    with lived_in_place(scale, real_files) as place:
        daemon, column = place.connect(), {}
        for group in groups(place, entries):
            column |= _measure(daemon, group)
        place("daemon", "stop")
        column["`ls` with no daemon running"] = timed(place, "ls"), 0
        return column


def _longest_in(folder):
    """Returns the entries of the folder's longest session, and the files of all its sessions."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    lengths = {path: len(found.entries) for path in paths if (found := read_session(path))}
    if not lengths:
        sys.exit(f"{folder} has no session file.")
    return list(read_session(max(lengths, key=lengths.get)).entries), list(lengths)


def main(sessions=None):
    """With a folder, its sessions are imported, and the longest takes the made-up one's place."""
    usual, files = _longest_in(sessions) if sessions else (conversation(_MESSAGES), ())
    columns = {}
    for scale in (1, 10):
        entries = repeated(usual, scale)
        title = f"{_count(entries):,} {'real' if sessions else 'made-up'} messages"
        columns[title] = _column(entries, scale, files)
    figures.print_heading("Other commands and interfaces", "Work", *columns, "Longest stall")
    for work in next(iter(columns.values())):
        times, stalls = zip(*(column[work] for column in columns.values()), strict=True)
        figures.print_row(work, *(f"{figures.number(each)} ms" for each in (*times, max(stalls))))
