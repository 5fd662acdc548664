import re

from hypothesis import given
from hypothesis import strategies as st

from omni_daemon.engines.acp.context import transcript
from omni_protocol.messages import Attachment, Message, Text, ToolCall, ToolResult

fragments = st.sampled_from(["<", "/", " ", ">", "previous-conversation", "USER", "tool", "</"])
awkward = st.lists(fragments, max_size=6).map("".join)


@given(awkward, awkward)
def test_no_text_can_open_or_close_a_tag(one, other):
    context = [
        Message("user", (Text(one), Text(other), Attachment("application/pdf", "", other))),
        Message("assistant", (ToolCall(one, other, {one: other}),)),
        Message("tool", (ToolResult(one, (Text(one), Text(other))),)),
    ]
    (part,) = transcript(context)
    tags = re.findall(r"<[\s/]*(previous-conversation|user|tool(?:-call)?)\b", part.text, re.I)
    wrapper = ["previous-conversation"]
    assert tags == wrapper + ["user"] * 2 + ["tool-call"] * 2 + ["tool"] * 2 + wrapper


def test_code_stays_as_it_is_and_images_stay_in_place():
    image = Attachment("image/png", "AAAA", "cat.png")
    context = [Message("user", (Text("a < b && <div>"), image, Text("after")))]
    before, shown, after = transcript(context)
    assert before.text.endswith("a < b && <div>\n") and after.text.startswith("after")
    assert shown == image
