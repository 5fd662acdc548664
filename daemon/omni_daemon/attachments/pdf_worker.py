"""A program that reads a PDF on standard input, and prints its `Outcome` for the given limits.

PDFium is not safe for threads, and a hostile file could crash it. So it stays out of the daemon.
"""

import resource
import sys
from collections.abc import Iterator
from contextlib import closing

import msgspec
import pypdfium2 as pdfium
from pypdfium2 import raw

from omni_daemon.attachments.limits import PDF, AttachmentLimits
from omni_daemon.attachments.outcome import Outcome
from omni_protocol.limits import MIB
from omni_protocol.messages import Attachment, Text

_MEMORY_BYTES = 2048 * MIB
# This is about 130,000 tokens, or 150 dense pages.
_MOST_CHARACTERS = 400_000
_MOST_PAGE_IMAGES = 20
_PAGE_IMAGE_SIDE = 1600
# A scan may have a line of real text, such as a stamp or the page's number.
_SCAN_CHARACTERS = 100
# A picture on a smaller share of the page is a logo, and fewer shapes are rules and boxes.
_FIGURE_SHARE = 0.05
_FIGURE_SHAPES = 10


def _outcome(data: bytes, limits: AttachmentLimits) -> Outcome:
    document = pdfium.PdfDocument(data)
    # Some encrypted files open with no password, but the APIs refuse those too.
    is_encrypted = raw.FPDF_GetSecurityHandlerRevision(document) != -1
    is_small = len(document) <= limits.pdf_pages and len(data) * 4 / 3 < limits.total_bytes
    if is_small and not is_encrypted:
        return Outcome(media_type=PDF, pages=len(document))
    texts: list[str] = []
    images: list[Attachment] = []
    characters = 0
    for number, page in enumerate(_pages(document), 1):
        text = page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip()
        # PDFium marks a hyphen at the end of a line with this control character.
        text = text.replace("\x02", "-\n")
        heading = f"Page {number}"
        if _needs_image(page, text, limits):
            if limits.image_types and len(images) < _MOST_PAGE_IMAGES:
                images.append(_image_of(page, limits))
                heading += ", also attached as an image"
            else:
                heading += ", whose pictures are left out"
        elif not text:
            heading += ", which is blank"
        texts.append(f"[{heading}]\n{text}".rstrip())
        characters += len(texts[-1])
        if characters > _MOST_CHARACTERS:
            return Outcome(refusal=f"its {len(document):,} pages are too long to send")
    return Outcome(parts=(Text("\n\n".join(texts)), *images))


def _pages(document: pdfium.PdfDocument) -> Iterator[pdfium.PdfPage]:
    for page in document:
        with closing(page):
            yield page


def _needs_image(page: pdfium.PdfPage, text: str, limits: AttachmentLimits) -> bool:
    shapes, pictured = 0, 0.0
    for each in page.get_objects():
        if each.type == raw.FPDF_PAGEOBJ_IMAGE:
            left, bottom, right, top = each.get_bounds()
            pictured += (right - left) * (top - bottom)
        elif each.type == raw.FPDF_PAGEOBJ_PATH:
            shapes += 1
    if not text:
        return bool(shapes or pictured)
    area: float = page.get_width() * page.get_height()
    has_figure = shapes >= _FIGURE_SHAPES or pictured > area * _FIGURE_SHARE
    return has_figure and (limits.shows_figures or len(text) < _SCAN_CHARACTERS)


def _image_of(page: pdfium.PdfPage, limits: AttachmentLimits) -> Attachment:
    from omni_daemon.attachments.images import encode

    # PDFium rounds the size up.
    scale = (min(_PAGE_IMAGE_SIDE, limits.side) - 0.5) / max(page.get_size())
    return encode(page.render(scale=scale).to_pil().convert("RGB"), is_photo=True)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_DATA)[1] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    limits = msgspec.json.decode(sys.argv[1], type=AttachmentLimits)
    try:
        outcome = _outcome(sys.stdin.buffer.read(), limits)
    except pdfium.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        outcome = Outcome(refusal="it is encrypted" if is_locked else "it is damaged")
    sys.stdout.buffer.write(msgspec.json.encode(outcome))


if __name__ == "__main__":
    main()
