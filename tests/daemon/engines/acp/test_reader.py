from omni_daemon.engines.acp.reader import Reply
from omni_daemon.engines.acp.wire import Tool
from omni_daemon.engines.events import Delta
from omni_protocol.messages import Text, ToolCall


def outline(messages):
    return [
        message.result.call_id if message.result else [call.id for call in message.calls]
        for message in messages
    ]


def test_a_call_is_reported_once_its_arguments_are_known():
    reply = Reply("m")
    reply.add_delta(Delta("text", "Look"))
    reply.add_delta(Delta("text", "ing."))
    reply.add_tool(Tool(tool_call_id="a", title="bash", status="pending", raw_input={}))
    assert not list(reply.ready())
    reply.add_tool(
        Tool(tool_call_id="a", title="ls -l", status="in_progress", raw_input={"command": "ls -l"})
    )
    (message,) = reply.ready()
    assert message.parts == (Text("Looking."), ToolCall("a", "bash", {"command": "ls -l"}))


def test_overlapping_calls_never_part_a_call_from_its_result():
    reply, said = Reply(None), []
    for call_id, status in [("a", "in_progress"), ("b", "in_progress"), ("c", "completed")]:
        reply.add_tool(Tool(tool_call_id=call_id, status=status))
        said += reply.ready()
    assert outline(said) == [["a"]]
    reply.add_tool(Tool(tool_call_id="a", status="failed"))
    reply.add_delta(Delta("text", "Meanwhile"))
    said += reply.ready()
    assert outline(said) == [["a"], "a", ["b", "c"], "c"]
    unfinished, last = reply.ready(over=True)
    assert (unfinished.result.call_id, unfinished.result.is_error) == ("b", True)
    assert last.text == "Meanwhile"
