"""What snapshots add to a tool call and to a turn, on the real engines.

Each turn is taken with snapshots and without. The model answers at once, so none of omni's work
can hide behind it. A call's time is from one request of the model to the next.
"""

import json
import operator
import random
import statistics
import time
from itertools import count, pairwise

from omni_protocol.requests.new import New
from omni_protocol.requests.undo import Undo
from omni_protocol.settings import Settings
from tests.bench.figures import Figure, in_turns, print_heading, print_row, timed
from tests.bench.place import new_place, take_turn
from tests.support.repository import Repository

SIZES = (200, 20_000)
ROUNDS = 7
CALLS_IN_A_TURN = 8
FILE_BYTES = 4000
SETTLING_SECONDS = 2.5
# Codex's hooks serve the snapshots, and one on its command line keeps omni from adding them.
ENGINES = """
[engines.codex-without-hooks]
kind = "codex"
command = ["codex", "-c", "hooks.state={}"]
"""


def flat(project, size):
    """All files are tracked, 40 to a folder. Returns their names."""
    names = [f"d{n // 40}/f{n}.txt" for n in range(size)]
    project.init(contents(names))
    return names


def lived_in(project, size):
    """Six files to a folder, up to 7 deep, with ignored and untracked files among them."""
    dice, folders = random.Random(size), ["src"]
    while len(folders) < size // 6:
        if (above := dice.choice(folders)).count("/") < 6:
            folders.append(f"{above}/part{len(folders)}")
    names = [f"{dice.choice(folders)}/f{n}.txt" for n in range(size)]
    rules = ["node_modules/", "__pycache__/", ".env", *(f"*.kind{n}" for n in range(80))]
    untracked = size // 50
    project.init(contents(names[untracked:]) | {".gitignore": "\n".join(rules)})
    ignored = [f"node_modules/package{n // 20}/f{n}.js" for n in range(10_000)]
    ignored += [".env", *(f"{folder}/__pycache__/f.pyc" for folder in folders[::10])]
    project.write(contents(names[:untracked]) | dict.fromkeys(ignored, "ignored"))
    return names


def contents(names):
    dice = random.Random(0)
    return {name: f"edit 0\n{dice.randbytes(FILE_BYTES // 2).hex()}" for name in names}


class Calls:
    """Each method gives the script of a call that differs from all before it."""

    def __init__(self, project, names):
        self._file, self._numbers, self._edits = project.root / names[-1], count(), count()

    def clear_away(self):
        """Keeps the repository at its size."""
        for file in self._file.parent.glob("new*"):
            file.unlink()

    def new_file(self):
        return f"RUN echo new > {self._file.parent}/new{(n := next(self._numbers))}; echo {n}"

    def staged_file(self):
        name = f"{self._file.parent}/new{next(self._numbers)}"
        return f"RUN echo new > {name}; git add {name}"

    def patch(self):
        return f"WRITE {self._file.parent}/new{next(self._numbers)} new"

    def edit(self):
        was = next(self._edits)
        change = {"old_string": f"edit {was}\n", "new_string": f"edit {was + 1}\n"}
        return f"TOOL Edit {json.dumps({'file_path': str(self._file), **change})}"

    def read(self):
        part = {"file_path": str(self._file), "limit": 1 + next(self._numbers)}
        return f"TOOL Read {json.dumps(part)}"

    def read_by_command(self):
        return f"RUN sed -n '1,{1 + next(self._numbers)}p' {self._file} | head -n 1"


# Each has the engine with snapshots, the engine without them, the call and the row's name.
CLAUDE, CODEX = ("claude", "claude"), ("codex", "codex-without-hooks")
CASES = [
    (*CLAUDE, Calls.read, "Claude Code reads a file"),
    (*CLAUDE, Calls.read_by_command, "Claude Code's command reads a file"),
    (*CLAUDE, Calls.edit, "Claude Code edits a file"),
    (*CLAUDE, Calls.new_file, "Claude Code's command makes a file"),
    (*CLAUDE, Calls.staged_file, "Claude Code's command makes a file and stages it"),
    (*CODEX, Calls.read_by_command, "Codex's command reads a file"),
    (*CODEX, Calls.patch, "Codex's patch makes a file"),
    (*CODEX, Calls.new_file, "Codex's command makes a file"),
    ("codex", "codex", Calls.new_file, "The same, not counting the two hooks that hold Codex"),
]


class Comparison:
    def __init__(self, omni, shape, size):
        self.omni, self.daemon = omni, omni.connect()
        project = Repository(omni.project, omni.sealed.home)
        self.calls = Calls(project, shape(project, size))
        time.sleep(SETTLING_SECONDS)

    def new_session(self, engine):
        self.configure(has_snapshots=False)
        settings = Settings(engine=engine, permissions="all")
        session = self.daemon.call(New(settings=settings)).session.id
        if engine == "claude":  # It edits only a file that it has read.
            take_turn(self.daemon, self.calls.read(), session)
        return session

    def configure(self, *, has_snapshots):
        self.omni.configure(tables=f"{ENGINES}[files]\nsnapshots = {json.dumps(has_snapshots)}")

    def wait_for_prompt(self, session):
        self.omni.model.forget()
        began = time.monotonic()
        take_turn(self.daemon, "Hello.", session)
        return (self.omni.model.requests[0].arrived - began) * 1000

    def call_time(self, session, call, *, has_snapshots):
        self.configure(has_snapshots=has_snapshots)
        self.calls.clear_away()
        self.omni.model.forget()
        script = " THEN ".join(call(self.calls) for _ in range(CALLS_IN_A_TURN))
        take_turn(self.daemon, script, session)
        requests = self.omni.model.requests
        assert len(requests) == CALLS_IN_A_TURN + 1
        return statistics.median((b.arrived - a.arrived) * 1000 for a, b in pairwise(requests))

    def of_turns(self):
        session = self.new_session("chat")
        without = in_turns(ROUNDS, lambda: self.wait_for_prompt(session), pause=0.1)[0].median
        self.configure(has_snapshots=True)
        yield "The first prompt in a repository", Figure([self.wait_for_prompt(session) - without])
        later = in_turns(ROUNDS, lambda: self.wait_for_prompt(session) - without, pause=0.1)
        yield "Each later prompt", later[0]

    def added_to(self, engine, baseline, call):
        plain, session = self.new_session(baseline), self.new_session(engine)
        without, whole = in_turns(
            ROUNDS,
            lambda: self.call_time(plain, call, has_snapshots=False),
            lambda: self.call_time(session, call, has_snapshots=True),
        )
        if call not in (Calls.read, Calls.read_by_command):
            undone = self.daemon.call(Undo(session=session, files=True, dry_run=True)).files
            assert len(undone.changes) == (1 if call is Calls.edit else CALLS_IN_A_TURN)
        self.session = session
        return Figure([*map(operator.sub, whole.samples, without.samples)])

    def of_commands(self):
        undo = ("undo", self.session, "--files", "--yes")
        yield "All of `omni undo --files`", Figure([timed(self.omni, *undo)])
        rerun = ("rerun", self.session, "-1", "Hello.", "--worktree", "-e", "chat")
        yield "All of `omni rerun --worktree`", Figure([timed(self.omni, *rerun)])


def measure(omni, shape, size):
    comparison = Comparison(omni, shape, size)
    yield from comparison.of_turns()
    for *case, name in CASES:
        yield name, comparison.added_to(*case)
    yield from comparison.of_commands()


def main():
    columns = {}
    for shape in (flat, lived_in):
        for size in SIZES:
            with new_place() as place:
                title = f"{size:,} files, {shape.__name__.replace('_', ' ')}"
                columns[title] = dict(measure(place, shape, size))
    print_heading("Snapshots", "Added to", *columns)
    for name in next(iter(columns.values())):
        print_row(name, *(each[name] for each in columns.values()))
