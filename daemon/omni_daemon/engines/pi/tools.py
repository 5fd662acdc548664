"""The names and arguments of pi's tools."""

from omni_daemon.engines.common.tools import Tools

READING = ("read", "grep", "find", "ls")
EDITING = ("edit", "write")

TOOLS = Tools(
    names={
        "read": ["read"],
        "edit": EDITING,
        "search": ["grep", "find", "ls"],
        "execute": ["bash"],
    },
    path_arguments=["path"],
    replacement_arguments=[("oldText", "newText")],
    nested_arguments=["edits"],
)
