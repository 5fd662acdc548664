"""The slash commands that open a screen of a vendor's own interface, which the chat lacks."""

import re
from collections.abc import Callable

from omni_client.chat.background import in_background
from omni_client.chat.confirm import with_trust
from omni_client.chat.state import Chat

_TYPED = re.compile(r"/([a-z-]+)(?:\s|\Z)")
_NAMES = frozenset(
    re.findall(
        r"\S+",
        "add-dir agents app apps auth bug chrome config debug-config desktop directory docs editor "
        "experimental fast feedback footer hooks ide install-github-app install-slack-app "
        "keybindings keymap login logout memories memory mobile output-style personality pets "
        "plugin plugins policies privacy privacy-settings release-notes remote-control remote-env "
        "sandbox settings setup-github shortcuts skills stats statusline teleport terminal-setup "
        "theme title tools tui upgrade vim voice",
    )
)


def send_unless_vendors(chat: Chat, text: str, send: Callable[[], None]) -> None:
    """A name that the engine offers here is sent all the same. It may be the user's own command."""
    typed = _TYPED.match(text)
    if not (typed and typed[1] in _NAMES):
        send()
        return
    name, session = f"/{typed[1]}", chat.session
    asking = chat.catalog.want_menu(session, chat.settings)

    def decide() -> None:
        menu = chat.catalog.menu.value
        # Without a menu, sending is what tells the user why the engine does not start.
        if menu is None or any(command.name == name for command in menu.commands):
            send()
            return
        chat.composer.discard()
        where = "`omni open` goes on in the engine's own interface, if it has one."
        chat.scrollback.remark(f"{name} is not in the chat. {where}", "yellow")

    async def decide_when_known() -> None:
        await asking
        if chat.composer.text == text:
            with_trust(chat, decide)

    if chat.catalog.menu.value:
        decide()
    else:
        in_background(chat, decide_when_known())
