"""What Google's API refuses of the real Gemini CLI is repaired, and the turn goes on."""

from base64 import b64decode

from PIL import Image

from tests.support.samples import picture
from tests.support.talk import Talk


def test_a_gif_that_gemini_reads_itself_does_not_stop_the_session(omni):
    (omni.project / "a.gif").write_bytes(b64decode(picture(Image.new("P", (2, 2)), "GIF").data))
    talk = Talk(omni, "gemini", model="gemini-3.8-flash")
    omni("send", "-s", talk.id, 'TOOL read_file {"file_path": "a.gif"}')
    talk.say("next")
    files = [item.name for item in omni.model.last.items if item.kind == "attachment"]
    assert files == ["image/png"]


def test_an_overflow_is_cut_and_sent_again(omni):
    talk = Talk(omni, "gemini", model="gemini-3.8-flash")
    for word in ("one", "two", "three", "four"):
        talk.say(f"{word} " * 12_000 + "\nnoted")
    omni.model.window = omni.model.last.tokens
    talk.say("last")
    assert len(omni.model.refusals) == 1
    assert talk.heard("two two", "four four") == ["four four"]
