"""Steering, modes, commands and live work on the real pi, through the daemon."""

import time

import pytest

from omni_protocol import events
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.queue import ChangeQueue, GetQueue
from tests.support import live
from tests.support.live import WAIT
from tests.support.omni import eventually, until
from tests.support.pi import needs_pi
from tests.support.talk import Talk

pytestmark = needs_pi

# The steer reaches pi's queue late, and an aborted run lasts long enough to look there.
DELAYS_A_STEER = """
import { writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
export default (pi) => {
  let delay = 0;
  pi.on("input", async ({ text }) => {
    delay = text === "red" ? 300 : 0;
    if (delay) writeFileSync("steering", "");
    await setTimeout(delay);
  });
  pi.on("turn_end", () => setTimeout(delay * 1.5));
};
"""


def test_a_running_turn_takes_a_steer_and_a_mode_and_the_menu_is_pis_own(omni, model, sealed):
    live.put(sealed.home, ".pi/agent/prompts/greet.md", "---\ndescription: Greets\n---\nHello")
    live.put_skill(sealed.home / ".pi/agent")
    talk = Talk(omni, "pi", permissions="all")
    accepted = talk.begin(WAIT)
    (call,) = live.work(talk, lambda work: "waiting" in str(work.output)).output
    dropped, kept = (live.steer(talk, text) for text in ("red", "WRITE a text"))
    talk.daemon.call(ChangeQueue(session=talk.id, drop=(dropped,)))
    assert not live.set_mode(talk, "ask").notices
    (omni.project / "go").touch()
    talk.end(accepted, live.ALWAYS)
    assert [request.texts for request in model.requests[:2]] == [[WAIT], [WAIT, "WRITE a text"]]
    _, reply, _, steer, *_ = talk.context()
    assert (reply.parts[0].id, steer.id) == (call, kept)
    assert [item.grant for item in talk.asked] == ["all edits (mode edits)"]
    assert talk.shown().session.permissions == "edits"

    commands = live.commands(talk)
    assert commands["/greet"] == ("command", "Greets")
    assert commands["/skill:deploy"] == ("skill", "Ship it")
    assert "/compact" in commands and "/omni-reload" not in commands
    assert f"/{model.last.model}" in " ".join(each.name for each in live.menu(talk).models)

    model.limit_next(resets_at := int(time.time()) + 3600, times=9)
    assert live.outcome(talk, "more").problem.resets_at == resets_at


@pytest.mark.slow
def test_a_steer_that_an_interrupt_overtakes_is_held_and_not_left_in_pi(omni, model, sealed):
    live.put(sealed.home, ".pi/agent/extensions/delay.js", DELAYS_A_STEER)
    talk = Talk(omni, "pi", permissions="all")
    talk.begin(WAIT)
    live.work(talk, lambda work: work.output)
    live.steer(talk, "red")
    eventually((omni.project / "steering").exists)
    talk.daemon.call(Interrupt(session=talk.id))
    until(talk.daemon, events.TurnEnded)
    (held,) = talk.daemon.call(GetQueue(session=talk.id))
    talk.daemon.call(ChangeQueue(session=talk.id, drop=(held.id,)))
    talk.say("next")
    assert "red" not in model.last.texts
