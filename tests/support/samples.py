"""Files to attach to a prompt."""

import random
from base64 import b64decode, b64encode
from io import BytesIO

from PIL import Image

from omni_protocol.messages import Attachment


def picture(image, file_format="PNG", name=None, **options):
    file = BytesIO()
    image.save(file, file_format, **options)
    return Attachment(f"image/{file_format.lower()}", b64encode(file.getvalue()).decode(), name)


def opened(data):
    return Image.open(BytesIO(b64decode(data)))


def noise(width, height, mode="RGB"):
    """An image that does not compress."""
    data = random.Random(0).randbytes(width * height * len(mode))
    return Image.frombytes(mode, (width, height), data)


def pdf(*pages, name="paper.pdf", trailer=""):
    """Each page is its text, or else drawing commands in bytes."""
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * at} 0 R" for at in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        drawn = page.decode() if isinstance(page, bytes) else f"BT /F 1 Tf 9 700 Td ({page}) Tj ET"
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources{font}"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(drawn)}>>stream\n{drawn}\nendstream",
        ]
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    end = f"trailer<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(body)}\n%%EOF"
    return Attachment("application/pdf", b64encode(f"{body}{table}{end}".encode()).decode(), name)


PIXEL = Attachment(
    "image/png",
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC",
)
PNG = b64decode(PIXEL.data)
PDF = pdf("The answer is 42.")
