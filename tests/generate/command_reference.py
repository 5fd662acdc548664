"""The command reference, from the help."""

import typer

from omni_client.cli import app

_TOP = """\
# Commands

`python -m tests.generate` makes this page from `omni --help`. [Everyday tasks](tasks.md) explains
SESSION and MSG, and [scripting](scripting.md) the JSON and exit statuses."""


def page():
    group = typer.main.get_command(app.build())
    top = group.context_class(group, info_name="omni", terminal_width=96, **group.context_settings)
    sections = [_TOP, f"```text\n{group.get_help(top)}\n```"]
    for name, command in group.commands.items():
        context = command.context_class(command, parent=top, info_name=name)
        sections.append(f"## {name}\n\n```text\n{command.get_help(context)}\n```")
    return "\n\n".join(sections) + "\n"
