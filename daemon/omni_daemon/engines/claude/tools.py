"""The names and arguments of Claude Code's tools."""

from omni_daemon.engines.common.tools import Tools

TOOLS = Tools(
    names={
        "read": ["read"],
        "edit": ["edit", "write", "notebookedit"],
        "search": ["grep", "glob"],
        "execute": ["bash"],
        "fetch": ["webfetch", "websearch"],
    },
    path_arguments=["file_path", "path"],
    replacement_arguments=[("old_string", "new_string")],
    nested_arguments=["edits"],
)
