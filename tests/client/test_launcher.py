import inspect
import subprocess
import sys
from typing import get_args

import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st

from omni_client.cli import app, commands, parameters
from omni_client.launcher import spelled_out

WORDS = [
    "a",
    "two words",
    "",
    ".",
    "0",
    "7",
    "-1",
    "007",
    "1.5",
    "漢",
    "-",
    "--",
    "-x",
    "--json=1",
    "٣",
]
calls = []
typer_command = typer.main.get_command(app.build(lambda command, values: calls.append(values) or 0))


@st.composite
def command_lines(draw):
    name = draw(st.sampled_from(commands.names()))
    pieces = [[word] for word in WORDS]
    for parameter in parameters.parameters_of(commands.find(name).run):
        choices = [word for word in get_args(parameter.value_type) if isinstance(word, str)]
        if isinstance(parameter.marker, parameters.Argument):
            pieces += [[word] for word in choices]
            continue
        for flag in parameter.marker.flags.split():
            values = (
                [] if parameter.value_type is bool else [*choices, "7", "a", "-1", "--json", ""]
            )
            pieces += [[flag], *([flag, value] for value in values)]
    return name, [
        word for piece in draw(st.lists(st.sampled_from(pieces), max_size=4)) for word in piece
    ]


@settings(max_examples=1000)
@given(command_lines())
def test_whatever_the_launcher_takes_typer_reads_the_same(line):
    name, words = line
    quick = parameters.parse(commands.find(name).run, words)
    if quick is not None:
        calls.clear()
        typer_command.main(app.shielded([name, *words]), "omni", standalone_mode=False)
        assert calls == [quick]


def test_usual_command_lines_take_the_quick_way():
    values = parameters.parse(
        commands.find("rerun").run, [".", "-1", "-e", "codex", "hi", "--json"]
    )
    assert (values["words"], values["engine"], values["as_json"]) == (
        [".", "-1", "hi"],
        ["codex"],
        True,
    )


@pytest.mark.parametrize("name", ["send", "ls", "show", "rerun", "undo"])
def test_a_command_imports_nothing_heavy(name):
    code = f"import sys, omni_client.launcher as l; l.commands.find({name!r}); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert f"omni_client.cli.commands.{name}" in loaded
    heavy = {"typer", "rich", "trio", "prompt_toolkit", "subprocess", "json", "omni_daemon"}
    assert not loaded & {*heavy, "inspect", "typing_extensions", "omni_client.cli.follower"}


def test_typing_extensions_can_be_imported_after_the_launcher():
    subprocess.check_call([sys.executable, "-c", "import omni_client.launcher, typing_extensions"])


@pytest.mark.parametrize("name", commands.names())
def test_parameters_are_those_of_the_signature(name):
    def declared(command):
        for each in inspect.signature(command).parameters.values():
            if isinstance(each.annotation, type):
                yield from declared(each.annotation)
            else:
                yield each.name, parameters.REQUIRED if each.default is each.empty else each.default

    run = commands.find(name).run
    assert [(each.name, each.default) for each in parameters.parameters_of(run)] == [*declared(run)]


def test_the_chat_file_shorthands():
    assert spelled_out(["-F", "c.json", "-b"]) == ["edit-history", "-F", "c.json"]
    assert spelled_out(["--edit-history", "-F", "c.json"]) == ["edit-history", "-F", "c.json"]
    assert spelled_out(["-F", "c.json", "-m", "-b"]) == ["send", "-F", "c.json", "-m", "-b"]
