import zlib
from base64 import b64encode

import pytest
from PIL import Image

from omni_daemon.attachments.weight import attachment_tokens, image_size, pdf_pages
from omni_protocol.messages import Attachment
from tests.support.samples import pdf, picture


@pytest.mark.parametrize(
    ("mode", "file_format", "options"),
    [
        ("RGB", "PNG", {}),
        ("RGB", "GIF", {}),
        ("RGB", "JPEG", {"progressive": True, "icc_profile": bytes(100_000)}),
        ("RGB", "WEBP", {}),
        ("RGB", "WEBP", {"lossless": True}),
        ("RGBA", "WEBP", {}),
    ],
)
def test_an_images_size_is_read_from_its_header(mode, file_format, options):
    assert image_size(picture(Image.new(mode, (321, 45)), file_format, **options)) == (321, 45)


def test_an_image_weighs_its_patches_up_to_the_vendors_most():
    small, large = (picture(Image.new("1", size)) for size in [(280, 56), (4000, 3000)])
    assert [attachment_tokens(each, "anthropic") for each in (small, large)] == [20, 4784]


def test_a_pdf_weighs_its_pages():
    assert attachment_tokens(pdf("a", "b", "c"), "anthropic") == 3 * 2300


def test_pages_are_counted_in_compressed_objects():
    objects = zlib.compress(b"<</Type/Outlines/Count 90>> <</Count 37/Kids[]/Type /Pages>>")
    data = b"%PDF-1.5\n1 0 obj<</Type/ObjStm/Filter/FlateDecode>>stream\n" + objects
    assert pdf_pages(Attachment("application/pdf", b64encode(data).decode())) == 37


@pytest.mark.parametrize("data", ["", "A", "é", "/9j/", "iVBORw0KGgo=", "JVBERi0x"])
def test_damaged_data_still_has_a_weight(data):
    assert attachment_tokens(Attachment("image/png", data)) > 0
