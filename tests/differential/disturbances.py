"""The ways of disturbing an engine, each beside what a user of the vendor's program would do.

Each is a function of a `Run`. It calls `run.meanwhile` where the user changes the files.
"""

import shlex
from collections.abc import Callable
from dataclasses import dataclass

import psutil

_ASIDE = "By the way,\nhello."
"""The model echoes only the last line, so the first can be edited without a new reply."""


def carry_on(run):
    run.say(_ASIDE)
    run.meanwhile()


def resume(run):
    carry_on(run)
    run.driver.resume()


def fork(run):
    carry_on(run)
    run.driver.fork()


def interrupt(run):
    with run.turn("HANG"):
        run.wait_until(lambda: run.driver.has_streamed("w2 "))
        run.meanwhile()
        run.driver.interrupt()


def interrupt_command(run):
    """If a mode refuses the command, the turn just ends."""
    ended, command = run.driver.turns, ["tail", "-f", str(run.sealed.project / "README")]
    with run.turn(f"RUN {shlex.join(command)}"):
        run.wait_until(lambda: _is_running(command) or run.driver.turns > ended)
        run.meanwhile()
        run.driver.interrupt()


def _is_running(command):
    return any(each.info["cmdline"] == command for each in psutil.process_iter(["cmdline"]))


def failure(run):
    """Instructions that changed after the failure would make omni replace the engine."""
    run.meanwhile()
    run.say("FAIL 400")


def undo(run):
    """What the engine notices in a turn that is undone, it has to notice again."""
    carry_on(run)
    run.say("Never mind.")
    run.driver.undo()


def edit(run):
    run.say(_ASIDE.replace("way", "weigh"))
    run.meanwhile()
    run.driver.edit_last_prompt(_ASIDE)


def environment(run):
    carry_on(run)
    run.driver.change_environment({"SSH_AUTH_SOCK": str(run.sealed.root / "no-agent")})


def idle(run):
    run.driver.shorten_idle_time()
    carry_on(run)
    run.driver.stay_idle(until_released=not run.session.has_jobs)


def new_daemon(run):
    carry_on(run)
    run.driver.restart_daemon()


@dataclass(frozen=True)
class Disturbance:
    in_omni: Callable
    natively: Callable
    spares_jobs: bool = False
    """omni must leave an engine with jobs alone, so the vendor's program just carries on."""

    def spares(self, session):
        return self.spares_jobs and session.has_jobs

    def oracle(self, session):
        if self.spares(session):
            return carry_on
        return session.stricter.get(self.natively, self.natively)


DISTURBANCES = {
    "interrupt": Disturbance(interrupt, natively=interrupt),
    "command": Disturbance(interrupt_command, natively=interrupt_command),
    "failure": Disturbance(failure, natively=failure),
    "undo": Disturbance(undo, natively=carry_on),
    "edit": Disturbance(edit, natively=carry_on),
    "fork": Disturbance(fork, natively=fork),
    "environment": Disturbance(environment, natively=resume, spares_jobs=True),
    "idle": Disturbance(idle, natively=resume, spares_jobs=True),
    "daemon": Disturbance(new_daemon, natively=resume),
}
