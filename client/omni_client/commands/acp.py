import sys

from omni_client import commands, terminal
from omni_client.options import SettingsOptions
from omni_protocol.errors import OmniError

GROUP = commands.EXCHANGE


def run(*, settings: SettingsOptions) -> None:
    """Be an editor's agent, over the Agent Client Protocol.

    Zed, JetBrains IDEs, Neovim and Emacs start this themselves, and reach the same sessions as
    your terminals. The options shape the sessions that the editor creates.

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

    Agent(settings.one()).serve()
