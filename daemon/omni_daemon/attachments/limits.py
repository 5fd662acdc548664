"""What each API takes of images and PDFs."""

from msgspec import Struct
from msgspec.structs import replace

PDF = "application/pdf"


class AttachmentLimits(Struct, frozen=True, kw_only=True):
    """The defaults suit any server that takes images at all. Bytes are counted in base64.

    Limits must be no tighter than those that the engine applies to its own tool results. Otherwise
    a restarted engine would send another history than the running one did.
    """

    image_types: tuple[str, ...] = ("image/png", "image/jpeg")
    """This holds PNG and JPEG, or is empty for a model that cannot see."""
    other_types: tuple[str, ...] = ()
    """Media types that begin with one of these are sent as they are."""
    side: int = 2000
    patches: int | None = None
    """How many squares of `patch_side` pixels may cover an image."""
    patch_side: int = 32
    image_bytes: int = 5_000_000
    count: int = 100
    """How many attachments a request may have."""
    total_bytes: int = 18_000_000
    pdf_pages: int = 0
    """How many pages of PDFs a request may have. A PDF that has more is sent as text."""
    shows_figures: bool = False
    """Whether a PDF's text comes with an image of each page that has a figure.

    A page that has no text, such as a scan, is always sent as an image.
    """


# Anthropic takes 8000 pixels, but only 2000 once a request has over 20 images. With the lower limit
# from the start, the 21st image does not change the earlier ones. The patches and bytes of an image
# are those past which Claude Code would make its own copy, out of sight.
ANTHROPIC = AttachmentLimits(
    image_types=("image/png", "image/jpeg", "image/gif", "image/webp"),
    patches=4784,
    patch_side=28,
    image_bytes=512_000 * 4 // 3,
    total_bytes=28_000_000,
    pdf_pages=100,
    shows_figures=True,
)
ANTHROPIC_LARGE_WINDOW = replace(ANTHROPIC, count=600, pdf_pages=600)
# Codex would convert a GIF, and scale a larger image, out of sight.
OPENAI = AttachmentLimits(
    image_types=("image/png", "image/jpeg", "image/webp"),
    side=6000,
    patches=10_000,
    image_bytes=20_000_000,
    count=500,
    total_bytes=45_000_000,
    shows_figures=True,
)
GEMINI = AttachmentLimits(
    image_types=("image/png", "image/jpeg", "image/webp"),
    other_types=("image/heic", "image/heif", "audio/", "video/", "text/"),
    side=8000,
    image_bytes=7_000_000,
    count=3000,
    pdf_pages=1000,
    shows_figures=True,
)
