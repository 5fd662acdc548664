"""Deciding what to send for one attachment, by its content and not by its stated type."""

import subprocess
import sys
from base64 import b64decode, b64encode

import msgspec

from omni_daemon.attachments.limits import AttachmentLimits
from omni_daemon.attachments.outcome import Outcome, OutcomeCache
from omni_daemon.attachments.weight import is_pdf
from omni_protocol.messages import Attachment

_PDF_SECONDS = 60
_cache = OutcomeCache()


def prepare(attachment: Attachment, limits: AttachmentLimits, *, must_be_upright: bool) -> Outcome:
    """It blocks, unless the same data was prepared lately."""
    variant = attachment.media_type, limits, must_be_upright and not is_pdf(attachment)
    return _cache.get(
        attachment.data, variant, lambda: _prepare(attachment, limits, must_be_upright)
    )


def _prepare(attachment: Attachment, limits: AttachmentLimits, must_be_upright: bool) -> Outcome:
    try:
        data = b64decode(attachment.data)
    except ValueError:
        return Outcome(refusal="it is damaged")
    if is_pdf(attachment):
        outcome = _prepare_pdf(data, limits)
    elif not limits.image_types:
        return Outcome(refusal="the model takes only text")
    else:
        from omni_daemon.attachments import images

        found = images.prepare(data, limits, must_be_upright=must_be_upright)
        outcome = found or _prepare_other(attachment.media_type, limits)
    if outcome.media_type and (plain := b64encode(data).decode()) != attachment.data:
        # The APIs refuse base64 that is broken into lines.
        return Outcome(parts=(Attachment(outcome.media_type, plain),), pages=outcome.pages)
    return outcome


def _prepare_other(media_type: str, limits: AttachmentLimits) -> Outcome:
    if media_type.startswith(limits.other_types):
        return Outcome(media_type=media_type)
    if media_type in ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"):
        return Outcome(refusal="it is damaged")
    return Outcome(refusal=f"the model cannot read {media_type}")


def _prepare_pdf(data: bytes, limits: AttachmentLimits) -> Outcome:
    worker = [sys.executable, "-I", "-m", "omni_daemon.attachments.pdf_worker"]
    try:
        done = subprocess.run(
            [*worker, msgspec.json.encode(limits).decode()],
            input=data,
            capture_output=True,
            cwd="/",
            env={},
            timeout=_PDF_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return Outcome(refusal=f"it could not be read in {_PDF_SECONDS} seconds")
    except subprocess.CalledProcessError:
        return Outcome(refusal="it could not be read")
    return msgspec.json.decode(done.stdout, type=Outcome)
