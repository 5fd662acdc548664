"""What the menu suggests for the text before the cursor."""

import asyncio
import re
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from omni_client.chat import settings
from omni_client.chat.actions import BY_NAME, SLASH_COMMANDS
from omni_client.chat.fields import distance
from omni_client.chat.file_search import beginning_with
from omni_client.chat.state import COMMAND_PREFIX, Chat
from omni_protocol.views import Menu

_LONGEST = 1000
_COMMAND = re.compile(r"(?::[a-z]*|/[\w:.-]*)")
_ARGUMENT = re.compile(r"[:/](set +\w+|[a-z]+) +(.*)")
_MENTION = re.compile(r"(?<!\S)(?:@(\S*)|(\$[a-z][\w:.-]*|\$))\Z")


class Suggestion(Struct, frozen=True):
    text: str
    """It takes the place of what was typed."""
    description: str = ""
    argument: str = ""
    is_likely: bool = False
    """Enter takes it although the user has not moved to it."""
    is_whole: bool = False
    """It ends a command, which Enter then runs."""


class Suggestions(Struct, frozen=True):
    typed: str = ""
    """The end of the text, which a suggestion replaces."""
    items: Sequence[Suggestion] = ()
    remark: str = ""
    awaited: "asyncio.Task[None] | None" = None
    """There may be more to suggest once this is done."""


def _ranked(typed: str, offers: Iterable[Suggestion], *, guesses: bool = True) -> list[Suggestion]:
    """Returns the offers that match: the exact one, those that begin so, and then loose ones."""
    wanted, scored = typed.lower(), []
    for offer in offers:
        text = offer.text.lower()
        begins = text.startswith(wanted)
        if (spread := distance(wanted.lstrip(":/$"), text)) is not None:
            ranked = replace(offer, is_likely=begins and guesses)
            scored.append(((text != wanted, not begins, spread), ranked))
    return [offer for _, offer in sorted(scored, key=lambda pair: pair[0])]


def _command(name: str, description: str, argument: str) -> Suggestion:
    return Suggestion(name, description, argument, is_whole=argument[:1] in ("", "["))


def _own(prefix: str) -> list[Suggestion]:
    named = ((name, each) for name, each in BY_NAME.items() if name.startswith(prefix))
    return [_command(name, command.help, command.argument) for name, command in named]


def _engine_menu(chat: Chat) -> tuple[Menu, Suggestions]:
    """Returns what is known so far, and empty suggestions that say if more is to come."""
    asking = chat.catalog.want_menu(chat.session, chat.settings)
    fetched = chat.catalog.menu
    waiting = "" if fetched.value else f"Asking {chat.session.engine}…"
    return fetched.value or Menu(), Suggestions(remark=fetched.problem or waiting, awaited=asking)


def _commands(chat: Chat, typed: str) -> Suggestions:
    own = _own(COMMAND_PREFIX)
    if typed.startswith(COMMAND_PREFIX):
        return Suggestions(typed, _ranked(typed, own))
    menu, base = _engine_menu(chat)
    slashed = [*_own("/"), _command("/clear", "start afresh; /resume keeps what came before", "")]
    taken = {each.text for each in slashed}
    engines = [
        _command(each.name, each.description, each.argument_hint)
        for each in menu.commands
        if each.name not in taken
    ]
    # The engine's own are what a bare slash is typed to see, and /help is safe under Enter.
    offers = [slashed[0], *engines, *slashed[1:]] if typed == "/" else slashed + engines
    offers += [each for each in own if f"/{each.text[1:]}" not in taken]
    return replace(base, typed=typed, items=_ranked(typed, offers))


def _arguments(chat: Chat, command: str, typed: str) -> Suggestions | None:
    base = Suggestions()
    match "thinking" if command == "effort" else command.removeprefix("set "), command:
        case _, "attach":
            paths = beginning_with(typed, chat.session.cwd)
            return Suggestions(typed, [Suggestion(path) for path in paths])
        case _, "set":
            offers = [Suggestion(name) for name in settings.NAMES]
        case _, "jobs" | "tasks" | "ps":
            offers = [
                Suggestion(f"{verb} {job.id}", job.description, is_whole=True)
                for verb in ("output", "stop")
                for job in chat.work.jobs
            ]
        case "model", _:
            menu, base = _engine_menu(chat)
            offers = [Suggestion(m.name, m.description, is_whole=True) for m in menu.models]
        case (("engine" | "thinking" | "permissions") as name, _) if chat.link.is_up:
            values = settings.values_of(chat, name).items()
            offers = [Suggestion(value, about, is_whole=True) for value, about in values]
        case _:
            return None
    # Any name may be meant as it is, so Enter does not turn it into a longer one.
    return replace(base, typed=typed, items=_ranked(typed, offers, guesses=False))


def _files(chat: Chat, typed: str) -> Suggestions:
    listing = chat.catalog.want_files(chat.session.cwd)
    likely, loose = beginning_with(typed, chat.session.cwd), []
    if typed and (files := chat.catalog.files.value):
        likely += files.containing(typed)
        loose = [] if likely else files.spelling(typed)
    items = [Suggestion(path, is_likely=bool(likely)) for path in dict.fromkeys(likely or loose)]
    return Suggestions(typed, items, awaited=listing)


def suggest(chat: Chat, before: str) -> Suggestions:
    if _COMMAND.fullmatch(before):
        return _commands(chat, before)
    if argument := _ARGUMENT.fullmatch(before[:_LONGEST]):
        name = " ".join(argument[1].split())
        is_own = before.startswith(COMMAND_PREFIX) or f"/{name}" in SLASH_COMMANDS
        if is_own and (found := _arguments(chat, name, argument[2])):
            return found
    if chat.composer.is_shell_command or not (mention := _MENTION.search(before[-_LONGEST:])):
        return Suggestions()
    if (skill := mention[2]) is None:
        return _files(chat, mention[1])
    commands = _engine_menu(chat)[0].commands
    skills = [Suggestion(c.name, c.description) for c in commands if c.name.startswith("$")]
    return Suggestions(skill, _ranked(skill, skills, guesses=skill != "$"))
