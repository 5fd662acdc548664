"""Declares every command to typer, for help, errors, completion and unusual command lines."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from omni_client.cli import commands, completion, parameters
from omni_client.cli.parameters import NEGATIVE_INDEX, REQUIRED, Argument, Command, Parameter
from omni_protocol.version import VERSION

_GROUPS = (
    commands.TALK,
    commands.HISTORY,
    commands.READ,
    commands.SESSIONS,
    commands.EXCHANGE,
    commands.SET_UP,
)
_HELP = """git for coding-agent conversations.

\b
Examples:
  omni                           chat in this directory
  omni -e codex                  a new chat on Codex; -c goes on with the newest
  omni send "fix the tests"      send one message and stream the reply
  omni rerun . 4 -e codex        fork at message 4 and go on with Codex
  omni edit-history              drop, edit or reorder messages
  omni -F chat.json -b           the same for a chat file
  omni demo                      a tour that needs no account

Agents: run `omni rerun` only when your user asks for it. It starts a paid session, so it waits
in the inbox for their approval (exit status 3).
"""
# No real argument holds a NUL. Behind one, a negative index does not look like an option.
_SHIELD = "\0"

Invoke = Callable[[Command, dict[str, Any]], int]


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Lists arguments as declared, because each metavar already shows if it is optional."""
        arguments = (param for param in self.params if isinstance(param, TyperArgument))
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Formats the help without the Python types that typer would add."""
        arguments = [param for param in self.params if isinstance(param, TyperArgument)]
        options = [param for param in self.get_params(ctx) if param not in arguments]
        if arguments:
            with formatter.section("Arguments"):
                formatter.write_dl([(argument.metavar, argument.help) for argument in arguments])
        with formatter.section("Options"):
            formatter.write_dl([option.get_help_record(ctx) for option in options])


class _ByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for group in _GROUPS:
            rows = [
                (name, command.get_short_help_str(200))
                for name, command in self.commands.items()
                if getattr(command, "rich_help_panel", None) == group
            ]
            with formatter.section(group):
                formatter.write_dl(rows)


def _unshielded(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_unshielded, value))
    return value.removeprefix(_SHIELD) if isinstance(value, str) else value


def _declared(parameter: Parameter) -> inspect.Parameter:
    marker = parameter.marker
    shared: dict[str, Any] = {
        "help": marker.help,
        "metavar": marker.metavar,
        "show_default": False,
        "autocompletion": completion.COMPLETERS.get(marker.completes),
    }
    if isinstance(marker, Argument):
        info = typer.Argument(**shared)
    else:
        info = typer.Option(*marker.flags.split(), **shared)
    return inspect.Parameter(
        parameter.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if parameter.default is REQUIRED else parameter.default,
        annotation=Annotated[parameter.annotation, info],
    )


def _for_typer(command: Command, invoke: Invoke) -> Callable[..., None]:
    def callback(**values: Any) -> None:
        raise typer.Exit(invoke(command, {name: _unshielded(v) for name, v in values.items()}))

    declared = [_declared(parameter) for parameter in parameters.parameters_of(command)]
    callback.__signature__ = inspect.Signature(declared)  # type: ignore[attr-defined]
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in declared}
    callback.__doc__ = inspect.cleandoc(command.__doc__ or "").replace(
        "\nExamples:", "\n\b\nExamples:"
    )
    return callback


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"omni {VERSION}")
        raise typer.Exit


def build(invoke: Invoke = parameters.call) -> typer.Typer:
    app = typer.Typer(
        name="omni",
        help=_HELP,
        cls=_ByTask,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback()
    def options(
        version: Annotated[
            bool,
            typer.Option(
                "--version", help="Print the version.", callback=_show_version, is_eager=True
            ),
        ] = False,
    ) -> None:
        pass

    for name in commands.names():
        if module := commands.find(name):
            declare = app.command(name, cls=_Command, rich_help_panel=module.GROUP)
            declare(_for_typer(module.run, invoke))
    return app


def shielded(words: list[str]) -> list[str]:
    return [_SHIELD + word if NEGATIVE_INDEX.fullmatch(word) else word for word in words]


def run(words: list[str]) -> int:
    try:
        build()(shielded(words), prog_name="omni")
    except SystemExit as done:
        return int(done.code or 0)
    return 0
