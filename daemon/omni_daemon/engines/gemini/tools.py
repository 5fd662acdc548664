"""The names and arguments of Gemini CLI's tools."""

from omni_daemon.engines.common.tools import Tools

TOOLS = Tools(
    names={
        "read": ["read_file", "read_many_files"],
        "edit": ["replace", "write_file"],
        "search": ["glob", "grep_search", "list_directory"],
        "execute": ["run_shell_command"],
        "fetch": ["web_fetch", "google_web_search"],
    },
    path_arguments=["file_path"],
    replacement_arguments=[("old_string", "new_string")],
    output_wrapper=(
        r"\A<untrusted_context>(?:\s*Output: ?)?"
        r"|(?:\nProcess Group PGID: \d+\n)?</untrusted_context>\Z"
    ),
)
