"""Checking an image, and scaling or converting it. Importing this loads Pillow."""

import math
from base64 import b64encode
from io import BytesIO

from PIL import ExifTags, Image, ImageOps, ImageStat, UnidentifiedImageError

from omni_daemon.attachments.limits import AttachmentLimits
from omni_daemon.attachments.outcome import Outcome
from omni_protocol.messages import Attachment

# Pillow reads many more formats, some of them by running other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
# A small file can hold an image that would fill the memory.
_MOST_PIXELS = Image.MAX_IMAGE_PIXELS = 128_000_000
# A copy is kept small, so that dozens fit in a request.
_COPY_BYTES = 500_000
_JPEG_QUALITIES = (90, 75, 55)
_LIGHT = 192
_TOO_MANY_PIXELS = Outcome(refusal=f"it has over {_MOST_PIXELS // 10**6} million pixels")


def prepare(data: bytes, limits: AttachmentLimits, *, must_be_upright: bool) -> Outcome | None:
    """Returns None if the data is not recognised as an image."""
    try:
        with Image.open(BytesIO(data), formats=_FORMATS) as image:
            return _prepare(image, math.ceil(len(data) / 3) * 4, limits, must_be_upright)
    except UnidentifiedImageError:
        return None
    except Image.DecompressionBombError:
        return _TOO_MANY_PIXELS
    except Exception:  # Each decoder fails on bad data in its own way.
        return Outcome(refusal="it is damaged")


def _prepare(
    image: Image.Image, base64_bytes: int, limits: AttachmentLimits, must_be_upright: bool
) -> Outcome:
    # Phones write JPEG files with a second picture inside, which Pillow calls MPO.
    media_type = "image/jpeg" if image.format == "MPO" else f"image/{image.format}".lower()
    if image.width * image.height > _MOST_PIXELS:
        return _TOO_MANY_PIXELS
    size = _size_within(image.size, limits)
    is_taken = (
        size == image.size
        and media_type in limits.image_types
        and base64_bytes <= limits.image_bytes
    )
    image.draft(None, size)
    image.load()
    # Models ignore the tag with which a camera says how it was held.
    is_turned = image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)
    if is_taken and not (is_turned and must_be_upright):
        return Outcome(media_type=media_type)
    copy = _with_plain_colors(image).resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
    if is_turned:
        copy.getexif()[ExifTags.Base.Orientation] = image.getexif()[ExifTags.Base.Orientation]
        ImageOps.exif_transpose(copy, in_place=True)
    return Outcome(parts=(encode(copy, is_photo=media_type == "image/jpeg"),))


def _size_within(size: tuple[int, int], limits: AttachmentLimits) -> tuple[int, int]:
    longest = max(size)
    for side in range(min(longest, limits.side), 0, -1):
        width, height = (max(1, round(each * side / longest)) for each in size)
        patches = math.ceil(width / limits.patch_side) * math.ceil(height / limits.patch_side)
        if limits.patches is None or patches <= limits.patches:
            break
    return width, height


def _with_plain_colors(image: Image.Image) -> Image.Image:
    """Returns it in a mode that can be scaled smoothly, and saved as PNG."""
    if image.mode.startswith("I"):
        # Converting would clip 16-bit values, and turn nearly all of the image white.
        return image.convert("I").point(lambda value: value / 257).convert("L")
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def encode(image: Image.Image, *, is_photo: bool) -> Attachment:
    """Returns a small file with no metadata. A drawing stays lossless if it can."""
    image.info = {}
    if not is_photo and (png := _saved(image, "PNG")):
        return png
    image = _opaque(image)
    while True:
        for quality in _JPEG_QUALITIES:
            if jpeg := _saved(image, "JPEG", quality=quality):
                return jpeg
        image = ImageOps.scale(image, 0.75, Image.Resampling.LANCZOS)


def _saved(image: Image.Image, file_format: str, **options: int) -> Attachment | None:
    """Returns None if the file would be too large."""
    file = BytesIO()
    image.save(file, file_format, **options)
    if file.tell() > _COPY_BYTES:
        return None
    return Attachment(f"image/{file_format.lower()}", b64encode(file.getvalue()).decode())


def _opaque(image: Image.Image) -> Image.Image:
    """Puts a transparent image on a background against which it can be seen."""
    if image.mode != "RGBA":
        return image
    alpha = image.getchannel("A")
    (brightness,) = ImageStat.Stat(image.convert("L"), alpha).mean
    background = Image.new("RGB", image.size, "black" if brightness > _LIGHT else "white")
    background.paste(image, mask=alpha)
    return background
