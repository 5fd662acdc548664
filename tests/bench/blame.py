"""How long `omni blame` takes on a long file with a long past."""

import json
import random
import sys

from omni_protocol.requests.blame import Blame
from omni_protocol.requests.new import New
from omni_protocol.settings import Settings
from tests.bench.figures import in_turns, print_heading, print_row, timed
from tests.bench.place import new_place, take_turn
from tests.support import shell_agent
from tests.support.repository import Repository

LINES = 2000
TURNS = 200
EDITS_IN_A_TURN = 3
ROUNDS = 9


def measure(omni):
    dice = random.Random(0)
    code = (f"    value_{n} = compute({dice.random()})" if n % 8 else "" for n in range(LINES))
    text = "\n".join(code) + "\n"
    Repository(omni.project, omni.sealed.home).init({"long.py": text})
    command = json.dumps([sys.executable, "-IS", shell_agent.__file__])
    omni.configure(tables=f'[engines.shell]\nkind = "acp"\ncommand = {command}')
    daemon = omni.connect()
    session = daemon.call(New(settings=Settings(engine="shell", permissions="all"))).session.id
    for turn in range(TURNS):
        places = dice.sample(range(1, LINES), EDITS_IN_A_TURN)
        script = "; ".join(f"{place}s/.*/changed({turn}, {place})/" for place in places)
        take_turn(daemon, f"RUN sed '{script}' long.py > new && mv new long.py", session)
    lines = daemon.call(Blame(file="long.py"))
    for line in lines:
        is_changed = line.text.startswith("changed")
        assert line.text in line.prompt if is_changed else line.origin == "no agent", line
    figures = in_turns(
        ROUNDS,
        lambda: timed(daemon.call, Blame(file="long.py")),
        lambda: timed(omni, "blame", "long.py"),
    )
    print_heading("Blame", "Work", "Request", "Whole command")
    print_row(f"{len(lines):,} lines after {TURNS} turns", *figures)


def main():
    with new_place() as place:
        measure(place)
