"""What reaches the strict model of images and PDFs, on the real engines."""

import json

import pytest
from msgspec.structs import replace
from PIL import Image

from omni_daemon.formats.anthropic_blocks import blocks_of
from omni_protocol.messages import Text, ToolCall, ToolResult
from tests.support.samples import PIXEL, noise, opened, pdf, picture
from tests.support.talk import AGENTS, Talk


def images_sent(model):
    return [opened(item.content) for item in model.last.items if item.kind == "attachment"]


def continued(omni, engine, *turns):
    """Imports alternating turns, of which the first is the user's, and goes on with them."""
    roles = ("user", "assistant")
    records = [{"role": roles[at % 2], "content": blocks_of(each)} for at, each in enumerate(turns)]
    (omni.project / "history.jsonl").write_text("\n".join(map(json.dumps, records)))
    talk = Talk(omni, engine)
    talk.id = omni("import", "history.jsonl", "-e", engine)
    return talk


def notes(talk):
    return [note.text for note in talk.shown().notes if note.kind == "engine"]


@pytest.mark.parametrize("engine", [*AGENTS, "chat"])
@pytest.mark.slow
def test_odd_attachments_arrive_as_the_context_shows_them(omni, engine):
    wide = picture(Image.new("L", (8800, 44)))
    talk = continued(
        omni,
        engine,
        [replace(PIXEL, media_type="image/jpeg"), picture(noise(4, 4), "GIF"), Text("look")],
        [ToolCall("c", "screenshot", {})],
        [ToolResult("c", (wide,) * 21)],
        [Text("Seen.")],
    )
    damaged = replace(wide, data=wide.data[:80], name="cut.png")
    paper = pdf(*["Filler."] * 1000, "The last page.")
    talk.say("read", attachments=(picture(noise(450, 450)), wide, damaged, paper))

    assert len(images_sent(omni.model)) == 25 and not omni.model.refusals
    assert len(talk.heard("The last page.", "[cut.png was left out: it is damaged.]")) == 2
    assert "cut.png is left out: it is damaged." in notes(talk)
    assert wide in talk.shown().messages[4].parts


def test_old_images_give_way_on_a_running_engine_once(omni):
    talk = Talk(omni, "chat")
    talk.say("first", attachments=(PIXEL,) * 60)
    talk.say("second", attachments=(PIXEL,) * 50)
    before = omni.model.last.items
    talk.say("third", attachments=(PIXEL,))
    assert len(images_sent(omni.model)) == 61
    assert omni.model.last.items[: len(before)] == before
    assert ["oldest attachments" in note for note in notes(talk)] == [True]


@pytest.mark.slow
def test_reasoning_about_a_scaled_image_survives_a_restart(omni):
    talk = Talk(omni, "claude")
    talk.say("THINK look", attachments=(picture(Image.new("L", (2880, 1800))),))
    omni("daemon", "stop")
    talk.daemon = omni.connect()
    talk.say("again")
    assert "thinking" in [item.kind for item in omni.model.last.items] and not omni.model.refusals
