"""The names and arguments of opencode's tools."""

from omni_daemon.engines.common.tools import Tools

TOOLS = Tools(
    names={
        "read": ["read"],
        "edit": ["edit", "write", "apply_patch"],
        "search": ["grep", "glob"],
        "execute": ["bash"],
        "fetch": ["webfetch", "websearch"],
    },
    path_arguments=["filePath", "path"],
    replacement_arguments=[("oldString", "newString")],
    nested_arguments=["patchText"],
)
