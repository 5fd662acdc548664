"""The chat's commands that open a panel."""

from omni_client.chat.command import Command
from omni_client.chat.panels.context_picture import open_context
from omni_client.chat.panels.race_start import race
from omni_client.chat.panels.switcher import switch
from omni_client.chat.panels.time_machine import open_time_machine

PANELS = {
    "rewind": Command(run=open_time_machine, help="the time machine", key_name="Esc Esc"),
    "rerun": Command(run=open_time_machine, help="the same as :rewind"),
    "race": Command(run=race, help="try TEXT on several engines", argument="[TEXT]"),
    "context": Command(
        run=open_context,
        help="see what fills the context",
        keys=("c-x", "c"),
        key_name="Ctrl-X C",
    ),
    "switch": Command(
        run=switch,
        help="go to another session",
        argument="[SESSION]",
        keys=("c-s",),
        key_name="Ctrl-S",
    ),
}
