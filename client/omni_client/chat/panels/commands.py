"""The chat's commands that open a panel."""

from omni_client.chat import pickers
from omni_client.chat.command import Command

PANELS = {
    "rewind": Command(run=pickers.rerun, help="the time machine", key_name="Esc Esc"),
    "switch": Command(
        run=pickers.switch,
        help="go to another session",
        argument="[SESSION]",
        keys=("c-s",),
        key_name="Ctrl-S",
    ),
}
PANELS["rerun"] = Command(run=PANELS["rewind"].run, help="the same as :rewind")
