"""Small files to attach to a prompt."""

from base64 import b64encode

from omni_protocol.messages import Attachment

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
PIXEL = Attachment(
    "image/png",
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC",
)
PDF = Attachment("application/pdf", b64encode(b"%PDF-1.4 paper").decode(), "paper.pdf")
