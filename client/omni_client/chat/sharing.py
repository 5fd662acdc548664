"""Takes the conversation out of the chat, to a file or to the clipboard."""

import asyncio
import os
import shutil
import subprocess
from base64 import b64encode
from contextlib import closing

from prompt_toolkit.application import get_app

from omni_client.chat.background import in_background
from omni_client.chat.confirm import confirm
from omni_client.chat.external import existing
from omni_client.chat.link import CLIENT
from omni_client.chat.state import Chat
from omni_client.interact import exporting
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.export import Export
from omni_protocol.requests.show import Show

_SEARCHED_MESSAGES, _CLIPBOARD_SECONDS = 200, 3
_COPIERS = {"WAYLAND_DISPLAY": ["wl-copy"], "DISPLAY": ["xclip", "-selection", "clipboard"]}


def export(chat: Chat, name: str = "") -> None:
    session = existing(chat)
    path = os.path.join(chat.session.cwd, os.path.expanduser(name or f"omni-{session}.md"))
    request = Export(session=session, format=exporting.format_of(path) or "markdown")

    def write() -> list[str]:
        with closing(connect(CLIENT)) as daemon:
            made = daemon.call(request)
            exporting.save(exporting.pieces_of(daemon, made), path)
            return made.notices

    async def report() -> None:
        for text in (*await asyncio.to_thread(write), f"Exported to {path}"):
            chat.scrollback.remark(text)

    if os.path.exists(path):
        confirm(chat, f"Replace {os.path.basename(path)}?", lambda: in_background(chat, report()))
    else:
        in_background(chat, report())


def copy(chat: Chat) -> None:
    shown = chat.link.call(Show(session=existing(chat), last=_SEARCHED_MESSAGES, brief=True))
    replies = (m.text for m in reversed(shown.messages) if m.role == "assistant" and m.text.strip())
    if not (data := next(replies, "").encode(errors="replace")):
        raise OmniError("not_found", "There is no reply to copy.")
    copiers = (command for display, command in _COPIERS.items() if os.environ.get(display))
    if command := next((each for each in copiers if shutil.which(each[0])), None):
        _run_copier(command, data)
        chat.tip = "Copied the last reply."
    else:  # Over ssh, only the terminal can reach the clipboard.
        get_app().output.write_raw(f"\x1b]52;c;{b64encode(data).decode()}\x07")
        chat.tip = "Copied the last reply, if your terminal allows OSC 52."


def _run_copier(command: list[str], data: bytes) -> None:
    # The program stays behind to serve the clipboard, so it must hold no pipe or terminal of ours.
    try:
        subprocess.run(
            command,
            input=data,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_CLIPBOARD_SECONDS,
            start_new_session=True,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        hint = "`/export` writes the conversation to a file."
        raise OmniError("not_found", f"{command[0]} cannot reach the clipboard.", hint) from None
