"""Forking, listing, reading and editing in a large store."""

from functools import partial

from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Undo
from tests.bench import figures, memory
from tests.bench.figures import Figure, in_turns, timed
from tests.bench.peers import PROMPT
from tests.bench.place import installed
from tests.bench.seeding import bytes_in_use, conversation, seed

_SESSIONS, _MESSAGES_EACH = 10_000, 100
_PEERS_SESSIONS = 100
_LONG = 10_000
_FORKS_WEIGHED = 100


def _read_50(read, *arguments):
    def check():
        assert len(read(*arguments)) == 50

    return timed(check)


def _reading(place, session, in_codex, in_opencode):
    daemon, codex, opencode = place.connect(), place.codex, place.opencode
    reads = {
        "List 50 sessions": [
            lambda: daemon.call(ListSessions(limit=50)).sessions,
            codex.list_50,
            opencode.list_50,
        ],
        "Read the last 50 messages": [
            lambda: daemon.call(Show(session=session)).messages,
            partial(codex.last_50, in_codex),
            partial(opencode.last_50, in_opencode),
        ],
    }
    for work, each in reads.items():
        ours, *theirs = in_turns(100, *(partial(_read_50, read) for read in each), pause=0.005)
        for peer, figure in zip((codex, opencode), theirs, strict=True):
            figures.faster(work, ours, f"{peer.name}'s server", figure)


def _commands(place, session):
    *ours, floor = in_turns(
        40,
        partial(timed, place.execute, "omni", "ls"),
        partial(timed, place.execute, "omni", "show", session),
        partial(timed, place.execute, installed() / "python", "-c", "import msgspec"),
    )
    for name, figure in zip(("ls", "show"), ours, strict=True):
        figures.slower(f"`omni {name}`", figure, "`python -c 'import msgspec'`", floor)


def _forking(place, session, in_codex, in_opencode):
    # With no environment to run in, the fork's prompt waits in its queue and no engine starts.
    fork = partial(place.connect(env=None).call, Rerun(session=session, message="-1", text=PROMPT))
    work = f"Fork {_LONG:,} messages"
    for peer, own, rounds in (place.codex, in_codex, 9), (place.opencode, in_opencode, 1):
        before = peer.stored_bytes()
        ours, theirs = in_turns(
            rounds, partial(timed, fork), partial(timed, peer.fork, own), pause=0.2
        )
        figures.faster(work, ours, f"{peer.name}'s server", theirs)
        their_size = Figure([(peer.stored_bytes() - before) / 1024 / (rounds + 1)], "KiB")
        before = bytes_in_use([store := place.home / "omni.db"])
        for _ in range(_FORKS_WEIGHED):
            fork()
        size = Figure([(bytes_in_use([store]) - before) / 1024 / _FORKS_WEIGHED], "KiB")
        figures.plain("A fork's size on disk", size, peer.name, their_size)


def _editing(place, session):
    daemon = place.connect()
    edit = ApplyPlan(
        target=Target(session), plan=f"pick 0\nedit 1\npick 2-{_LONG - 1}", texts={1: "Other words"}
    )
    edited, undone = in_turns(
        15,
        partial(timed, daemon.call, edit),
        partial(timed, daemon.call, Undo(session=session)),
        pause=0.05,
    )
    figures.plain(f"Edit message 1 of {_LONG:,}", edited)
    figures.plain("Undo that", undone)

    def replace_everywhere():
        place.execute("omni", "edit-history", session, "--replace", "e", "E")

    replaced, _ = in_turns(
        5, partial(timed, replace_everywhere), partial(timed, daemon.call, Undo(session=session))
    )
    figures.plain(f"`--replace` in each of {_LONG:,} messages", replaced)


def measure(place):
    seed(place, _MESSAGES_EACH, _SESSIONS)
    session = seed(place, _LONG)
    codex, opencode = place.codex, place.opencode
    for _ in range(_PEERS_SESSIONS):
        codex.seed(conversation(2))
        opencode.open()
    codex.load(in_codex := codex.seed(conversation(_LONG)))
    codex.list_50(from_index=False)  # It finds the new files.
    sessions = session, in_codex, opencode.seed(conversation(_LONG))

    place.let_index_catch_up()
    figures.comparisons(f"A store of {_SESSIONS:,} sessions and a million messages")
    _reading(place, *sessions)
    _commands(place, session)
    _forking(place, *sessions)
    _editing(place, session)
    memory.measure_after_long_histories(place)
