from base64 import encodebytes
from itertools import pairwise

import pytest
from msgspec.structs import replace
from PIL import ExifTags, Image

from omni_daemon.attachments import images
from omni_daemon.attachments.limits import ANTHROPIC, GEMINI, OPENAI, AttachmentLimits
from omni_daemon.history.attachments import Tally, attachments_in, fit, with_readable_pdfs
from omni_protocol.messages import Attachment, Message, Opaque, Text, Thinking, ToolResult
from tests.support.samples import PDF, PIXEL, PNG, noise, opened, pdf, picture

DRAWING = b"0 0 306 792 re f"
FEW = replace(ANTHROPIC, count=10)


def prompt(*parts):
    return Message("user", (*parts, Text("look")))


def sent(attachment, limits=ANTHROPIC):
    """Returns what stands in the attachment's place, and what the user is told was lost."""
    fitted = fit([prompt(attachment)], limits)
    return *fitted.messages[0].parts[:-1], fitted.losses


def sent_image(attachment, limits=ANTHROPIC):
    part, losses = sent(attachment, limits)
    image = opened(part.data)
    assert part.media_type == image.get_format_mimetype() and not losses
    return image


def turns(count):
    pairs = (
        (prompt(PIXEL), Message("assistant", (Thinking("hm"), Text("ok")))) for _ in range(count)
    )
    return [message for pair in pairs for message in pair]


def test_what_the_api_takes_is_left_alone():
    messages = [prompt(PIXEL, PDF, picture(noise(50, 50), "JPEG"))]
    fitted = fit(messages, ANTHROPIC)
    assert (fitted.messages, fitted.notes) == (messages, [])


@pytest.mark.parametrize(
    ("limits", "size", "scaled"),
    [
        (ANTHROPIC, (2880, 1800), (2000, 1250)),
        (ANTHROPIC, (2000, 2000), (1932, 1932)),
        (ANTHROPIC, (1, 9000), (1, 2000)),
        (OPENAI, (7000, 700), (6000, 600)),
    ],
)
def test_a_large_image_is_scaled(limits, size, scaled):
    assert sent_image(picture(Image.new("L", size)), limits).size == scaled


def test_an_image_in_a_tool_result_is_scaled():
    result = ToolResult("c", (Text("shot"), picture(Image.new("L", (4000, 10)))))
    (message,) = fit([Message("tool", (result,))], ANTHROPIC).messages
    assert [opened(part.data).size for part in attachments_in(message)] == [(2000, 5)]


def test_a_heavy_image_is_compressed():
    part, _ = sent(picture(noise(600, 600), compress_level=0))
    assert len(part.data) <= ANTHROPIC.image_bytes and opened(part.data).size == (600, 600)


def test_a_wrong_media_type_is_corrected():
    assert sent(replace(PIXEL, media_type="image/jpeg")) == (PIXEL, [])


def test_base64_in_lines_is_joined():
    assert sent(replace(PIXEL, data=encodebytes(PNG).decode())) == (PIXEL, [])


@pytest.mark.parametrize("file_format", ["GIF", "BMP", "TIFF"])
def test_a_format_that_the_api_refuses_is_converted(file_format):
    image = sent_image(picture(Image.new("RGB", (4, 4), "red"), file_format), GEMINI)
    assert (image.format, image.getpixel((0, 0))) == ("PNG", (255, 0, 0))


@pytest.mark.parametrize(("size", "upright"), [((40, 20), (20, 40)), ((4000, 400), (200, 2000))])
def test_a_photo_is_turned_upright(size, upright):
    photo, exif = Image.new("L", size), Image.Exif()
    photo.paste(255, (0, 0, size[0] // 2, size[1]))
    exif[ExifTags.Base.Orientation] = 6
    image = sent_image(picture(photo, "JPEG", exif=exif))
    assert image.size == upright and image.getpixel((5, 5)) > 250 and not image.getexif()


def test_transparency_is_kept():
    assert sent_image(picture(Image.new("P", (2400, 8)), transparency=0)).getpixel((0, 0))[3] == 0


@pytest.mark.parametrize(("ink", "background"), [(0, 255), (255, 0)])
def test_a_transparent_image_that_must_be_a_jpeg_stays_visible(ink, background):
    alpha = noise(1100, 1000, "L")
    alpha.paste(0, (0, 0, 64, 64))
    drawing = Image.merge("LA", (Image.new("L", alpha.size, ink), alpha))
    image = sent_image(picture(drawing, compress_level=0))
    assert (image.format, image.getpixel((0, 0))[0]) == ("JPEG", background)


def test_sixteen_bit_gray_keeps_its_brightness():
    assert sent_image(picture(Image.new("I;16", (2400, 8), 128 * 257))).getpixel((0, 0)) == 128


def test_an_image_is_converted_only_once(monkeypatch):
    wide = picture(Image.new("L", (2345, 3)))
    first = sent(wide)
    monkeypatch.delattr(images, "prepare")
    assert sent(replace(wide, data="".join(wide.data))) == first


@pytest.mark.parametrize(
    ("attachment", "reason"),
    [
        (Attachment("image/png", picture(noise(40, 40)).data[:2000]), "it is damaged"),
        (Attachment("image/png", "not base64"), "it is damaged"),
        (Attachment("image/png", ""), "it is damaged"),
        (Attachment("audio/wav", "AAAA"), "the model cannot read audio/wav"),
        (
            Attachment("image/gif", "R0lGODlhMHUwdQAAACwAAAAAAQABAAAC"),
            "it has over 128 million pixels",
        ),
        (replace(PDF, data=PDF.data[:40]), "it is damaged"),
        (
            pdf(
                "a", trailer=f"/Encrypt<</Filter/Standard/V 1/R 2/P 0/O({'o' * 32})/U({'u' * 32})>>"
            ),
            "it is encrypted",
        ),
        (pdf(*["word " * 200] * 450), "its 450 pages are too long to send"),
    ],
)
def test_what_cannot_arrive_is_named_to_the_model_and_the_user(attachment, reason):
    assert sent(replace(attachment, name="x")) == (
        Text(f"[x was left out: {reason}.]"),
        [f"x is left out: {reason}."],
    )


def test_a_pdf_arrives_as_its_text_and_an_image_of_each_scanned_page():
    text, image, losses = sent(pdf("First page.", DRAWING), AttachmentLimits())
    assert text.text == (
        "Attached PDF paper.pdf:\n\n[Page 1]\nFirst page.\n\n[Page 2, also attached as an image]"
    )
    page = opened(image.data).convert("L")
    assert (page.height, page.getpixel((9, 9)), page.getpixel((1200, 9))) == (1600, 0, 255)
    assert "sent as its text" in losses[0]


def test_a_pdf_with_too_many_pages_arrives_as_text():
    text, _ = sent(pdf(*map(str, range(101))))
    assert text.text.endswith("[Page 101]\n100")


def test_no_engine_acts_on_a_mention_inside_a_pdf():
    assert with_readable_pdfs([prompt(PDF)], OPENAI).messages[0].literal


@pytest.mark.parametrize(
    ("limits", "attachment"),
    [
        (FEW, PIXEL),
        (replace(ANTHROPIC, total_bytes=10 * len(PIXEL.data)), PIXEL),
        (replace(ANTHROPIC, pdf_pages=10), PDF),
    ],
)
def test_the_oldest_attachments_give_way(limits, attachment):
    fitted = fit([prompt(attachment) for _ in range(11)], limits)
    assert [any(attachments_in(each)) for each in fitted.messages] == [False] * 5 + [True] * 6
    assert "was left out" in fitted.messages[0].text and fitted.losses[0].endswith(": 5.")


def test_earlier_messages_seldom_change_as_a_history_grows():
    history = turns(30)
    contexts = [fit(history[:end], FEW).messages for end in range(1, 61)]
    changes = [len(old) for old, new in pairwise(contexts) if new[: len(old)] != old]
    assert changes == [20, 30, 40, 50]


def test_only_reasoning_that_saw_a_lost_attachment_is_left_out():
    replies = fit(turns(13), FEW).messages[1::2]
    assert [len(reply.parts) for reply in replies] == [1] * 10 + [2] * 3


def test_a_prompt_is_the_same_alone_as_after_a_history():
    crowded = prompt(*[PIXEL] * 12)
    (alone,) = fit([crowded], FEW).messages
    assert alone == fit([*turns(4), crowded], FEW).messages[-1]
    assert len([*attachments_in(alone)]) == 10


def test_an_engines_own_copy_of_a_prompt_does_not_bring_an_image_back():
    first = prompt(PIXEL)
    reply = Message("assistant", (Opaque({"instead": {}}, first.id), Text("ok")))
    assert fit([first, reply, *turns(10)], FEW).messages[1].parts == (Text("ok"),)


def test_a_tally_says_when_a_running_engine_needs_its_history_again():
    tally = Tally(FEW, turns(10))
    assert not tally.is_over_limits
    tally.add(Message("tool", (ToolResult("c", (PIXEL,)),)))
    assert tally.is_over_limits
