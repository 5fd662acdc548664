"""How a command declares its arguments and options, and the launcher's quick way to read them.

A parameter is annotated with `Argument` or `Option`. One that is annotated with a struct of such
fields stands for all of them, which is how commands share options.
"""

import re
from collections.abc import Callable, Iterator
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from msgspec import Struct

from omni_protocol.errors import OmniError

Command = Callable[..., int | None]
Completes = Literal["session", "engine"] | None

REQUIRED: Any = ...
PASS_ON = "--pass"
NEGATIVE_INDEX = re.compile(r"-[0-9]+")


class Argument(Struct, frozen=True):
    metavar: str
    help: str
    completes: Completes = None


class Option(Struct, frozen=True):
    flags: str
    """The flags are separated by spaces, as in "-e --engine"."""
    help: str
    metavar: str | None = None
    completes: Completes = None


class Parameter(Struct):
    name: str
    annotation: Any
    marker: Argument | Option
    default: Any

    @property
    def value_type(self) -> Any:
        """The annotation without `| None`."""
        if get_origin(self.annotation) in (Union, UnionType):
            return next(arg for arg in get_args(self.annotation) if arg is not NoneType)
        return self.annotation

    @property
    def repeats(self) -> bool:
        return get_origin(self.value_type) is list


def _is_group(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)


def _defaults(command: Any) -> dict[str, Any]:
    """`inspect.signature` knows them too, but importing it would slow a command by a tenth."""
    by_keyword = getattr(command, "__kwdefaults__", None) or {}
    if _is_group(command):
        names, values = command.__struct_fields__, command.__struct_defaults__
    else:
        names = command.__code__.co_varnames[: command.__code__.co_argcount]
        values = command.__defaults__ or ()
    return dict(zip(reversed(names), reversed(values), strict=False)) | by_keyword


def parameters_of(command: Callable[..., Any]) -> Iterator[Parameter]:
    defaults = _defaults(command)
    for name, declared in command.__annotations__.items():
        if _is_group(declared):
            yield from parameters_of(declared)
        elif name != "return":
            annotation, marker = get_args(declared)
            yield Parameter(name, annotation, marker, defaults.get(name, REQUIRED))


def call(command: Command, values: dict[str, Any]) -> int:
    arguments = {}
    for name, annotation in command.__annotations__.items():
        if _is_group(annotation):
            arguments[name] = annotation(*(values[field] for field in annotation.__struct_fields__))
        elif name != "return":
            arguments[name] = values[name]
    return command(**arguments) or 0


def _store(parameter: Parameter, word: str, values: dict[str, Any]) -> None:
    """Raises ValueError for a value that typer should judge."""
    wanted = parameter.value_type
    if parameter.repeats:
        earlier = values[parameter.name]
        values[parameter.name] = [*earlier, word] if isinstance(earlier, list) else [word]
    elif wanted is str or word in get_args(wanted):
        values[parameter.name] = word
    elif wanted in (int, float) and word.isascii() and word.isdigit():
        values[parameter.name] = wanted(word)
    else:
        raise ValueError(word)


def with_rest_as_options(command: Command, words: list[str]) -> list[str]:
    """For a command that has the option `PASS_ON`, gives it each word after `--`."""
    if "--" not in words:
        return words
    options = (p.marker.flags for p in parameters_of(command) if isinstance(p.marker, Option))
    if PASS_ON not in options:
        return words
    end = words.index("--")
    return [*words[:end], *(each for word in words[end + 1 :] for each in (PASS_ON, word))]


def parse(command: Command, words: list[str]) -> dict[str, Any] | None:
    """Parses whole flags, their values and arguments. Returns None for anything unusual."""
    declared = list(parameters_of(command))
    values = {parameter.name: parameter.default for parameter in declared}
    options = {
        flag: p for p in declared if isinstance(p.marker, Option) for flag in p.marker.flags.split()
    }
    arguments = [parameter for parameter in declared if isinstance(parameter.marker, Argument)]
    remaining = iter(words)
    try:
        for word in remaining:
            if word in options and options[word].value_type is bool:
                values[options[word].name] = True
            elif word in options and get_origin(options[word].value_type) is tuple:
                if values[options[word].name]:
                    message = f"{word} was given twice, and only the last would count."
                    raise OmniError("usage", message, "Run the command once for each.")
                values[options[word].name] = (next(remaining), next(remaining))
            elif word in options:
                _store(options[word], next(remaining), values)
            elif word.startswith("-") and not NEGATIVE_INDEX.fullmatch(word):
                return None
            else:
                _store(arguments[0] if arguments[0].repeats else arguments.pop(0), word, values)
    except (IndexError, StopIteration, ValueError):
        return None
    return None if REQUIRED in values.values() else values
