"""What joins a message beside typed text: files, pasted images and long pastes."""

import os
import shlex
import subprocess
from contextlib import suppress
from urllib.parse import unquote

from omni_client.chat.state import COMMAND_PREFIX, Chat
from omni_client.interact import inputs
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Text
from omni_protocol.requests.draft import ChangeDraftAttachments

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_LONGEST_PATHS = 20_000
_CLIPBOARD_SECONDS = 3
_ON_WAYLAND = "wl-paste --no-newline --type image/png"
_ON_X = "xclip -selection clipboard -target image/png -out"


def _add(chat: Chat, *parts: Attachment | Text) -> None:
    request = ChangeDraftAttachments(session=chat.stored_id(), add=parts)
    chat.composer.attachments = chat.link.call(request)


def keep_attachments(chat: Chat, count: int) -> None:
    if chat.composer.attachments:
        request = ChangeDraftAttachments(session=chat.session.id, keep=count)
        chat.composer.attachments = chat.link.call(request)


def _paths_in(text: str, cwd: str) -> list[str]:
    """A terminal quotes or escapes the paths of files that are dropped on it, or gives URLs."""

    def resolved(word: str) -> str:
        path = unquote(word.removeprefix("file://")) if word.startswith("file://") else word
        return os.path.join(cwd, os.path.expanduser(path))

    if not os.path.exists(resolved(text)):
        with suppress(ValueError):
            paths = list(map(resolved, shlex.split(text)))
            if paths and all(map(os.path.exists, paths)):
                return paths
    return [resolved(text)]


def attach(chat: Chat, typed: str = "") -> None:
    if typed:
        _add(chat, *map(inputs.attachment, _paths_in(typed, chat.session.cwd)))
    else:
        keep_attachments(chat, 0)


def _images_named(text: str, cwd: str) -> list[Attachment | Text]:
    """Returns the images, if the text is nothing but their paths."""
    if len(text) <= _LONGEST_PATHS and text.rstrip("'\"").lower().endswith(_IMAGES):
        paths = _paths_in(text, cwd)
        if all(path.lower().endswith(_IMAGES) and os.path.isfile(path) for path in paths):
            with suppress(OmniError):
                images = list(map(inputs.attachment, paths))
                return images if all(isinstance(each, Attachment) for each in images) else []
    return []


def paste(chat: Chat, pasted: str) -> None:
    text = pasted.replace("\r\n", "\n").replace("\r", "\n")
    composer = chat.composer
    buffer = composer.buffer
    is_command = buffer.text.startswith(COMMAND_PREFIX) or composer.is_shell_command
    if chat.field is not composer or is_command:
        chat.field.buffer.insert_text(text)
    elif not text:  # Some terminals paste nothing when the clipboard holds an image.
        paste_image(chat)
    elif images := _images_named(text.strip(), chat.session.cwd):
        _add(chat, *images)
    elif (mark := composer.folds.mark_for(text)) == text:
        buffer.insert_text(text)
    elif buffer.document.char_before_cursor == mark:
        buffer.delete_before_cursor()
        buffer.insert_text(text)
    else:
        buffer.insert_text(mark)
        chat.tip = "Paste it again to see it all."


def paste_image(chat: Chat) -> None:
    command = (_ON_WAYLAND if os.environ.get("WAYLAND_DISPLAY") else _ON_X).split()
    try:
        data = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_CLIPBOARD_SECONDS
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        hint = f"Install {command[0]}, or paste the image's path."
        raise OmniError("not_found", "Cannot read the clipboard.", hint) from None
    image = inputs.attachment_of(data, f"image-{len(chat.composer.attachments) + 1}.png")
    if not isinstance(image, Attachment):
        raise OmniError("not_found", "The clipboard holds no image.")
    _add(chat, image)
