"""python -m tests.soak [--kills N] [--waves N] [--seed N]"""

import argparse
from contextlib import contextmanager

from omni_daemon.mock_model.network import leave_network
from tests.soak.crowd import stream_to_a_crowd
from tests.soak.kills import Killer
from tests.support.engines import seal
from tests.support.model import ControlledModel
from tests.support.omni import Omni


@contextmanager
def fresh_omni():
    with ControlledModel() as model, seal(model.url) as sealed:
        omni = Omni(sealed, model)
        try:
            yield omni
        except BaseException:
            print(omni.log()[-4000:])
            raise
        finally:
            omni.close()


def show(title, figures):
    print(title, *(f"  {name}: {value}" for name, value in figures.items()), sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak")
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--waves", type=int, default=20, help="of fifty turns at once")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    leave_network()
    if options.waves:
        with fresh_omni() as omni:
            figures = stream_to_a_crowd(omni, sessions=50, clients=200, waves=options.waves)
            show("Fifty sessions, two hundred clients", figures)
    if options.kills:
        with fresh_omni() as omni:
            killer = Killer(omni, options.seed)
            killer.run(options.kills, lambda done: print(f"{done} kills", flush=True))
            show(f"Kills, with seed {options.seed}", dict(sorted(killer.figures.items())))
            worst = max(killer.seconds_lost, default=0)
            print(f"  most lost of a reply: {worst:.2f} s, in {len(killer.seconds_lost)} replies")
            assert worst <= 1


main()
