import sys

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import SettingsOptions, Trust
from omni_protocol.errors import OmniError

GROUP = commands.EXCHANGE


def run(*, settings: SettingsOptions, trust: Trust = False) -> None:
    """Be an editor's agent, over the Agent Client Protocol.

    The editor starts this itself, and reaches the same sessions as terminals.
    The options apply to the sessions that it creates.

    Examples:
      omni acp
      omni acp -e codex --permissions edits
    """
    if settings.name:
        hint = "Name one with `omni set SESSION --name NAME`."
        raise OmniError("usage", "An editor's sessions cannot all have one name.", hint)
    if sys.stdin.isatty():
        terminal.notice("This waits for an editor's messages. To chat here, use `omni attach`.")

    from omni_client.acp.agent import Agent

    Agent(settings.one(), trust).serve()
