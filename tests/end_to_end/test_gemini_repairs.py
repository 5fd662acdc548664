"""What Google's API refuses of the real Gemini CLI is repaired, and the turn goes on."""

from base64 import b64decode

import pytest
from PIL import Image

from tests.support.samples import picture
from tests.support.talk import Talk


@pytest.mark.slow
def test_a_gif_that_gemini_reads_itself_does_not_stop_the_session(omni):
    (omni.project / "a.gif").write_bytes(b64decode(picture(Image.new("P", (2, 2)), "GIF").data))
    talk = Talk(omni, "gemini", model="gemini-3.8-flash")
    omni("send", "-s", talk.id, 'TOOL read_file {"file_path": "a.gif"}')
    talk.say("next")
    files = [item.name for item in omni.model.last.items if item.kind == "attachment"]
    assert files == ["image/png"]
