"""A file that was saved while a tool was still running."""

import json


def test_a_call_with_no_result_counts_as_interrupted_until_the_file_has_one(omni, tmp_path):
    call = {"id": "c", "type": "function", "function": {"name": "deploy", "arguments": "{}"}}
    messages = [{"role": "user", "content": "go"}, {"role": "assistant", "tool_calls": [call]}]
    path = tmp_path / "chat.json"
    for added, shown in (
        ([], "[interrupted, outcome unknown]"),
        ([{"role": "tool", "tool_call_id": "c", "content": "deployed"}], "deployed"),
    ):
        path.write_text(json.dumps([*messages, *added]))
        omni("import", str(path), "-e", "claude")
        assert omni.transcript(command="context").messages[-1].text == shown
