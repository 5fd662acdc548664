from omni_client.chat.scrollback import Scrollback
from omni_client.chat.work import work_rows
from omni_protocol.messages import ShellRun, ToolResult, shell_message
from omni_protocol.views import LiveWork, ShownMessage, Todo, UsageLimit


def test_the_tail_of_a_command_goes_with_its_result_although_the_live_work_lags():
    scrollback, run = Scrollback(), shell_message(ShellRun("ls", "a"), "own")
    results = {"own": ("user", run.parts), "c1": ("tool", (ToolResult("c1", ()),))}
    for key, (role, parts) in results.items():
        work = LiveWork(output={key: "a\n"})
        assert scrollback.provisional_rows(work)[-1] == "  │ a"
        fields = {"index": 0, "tokens": 1, "time": 0, "synthetic": True}
        scrollback.item(ShownMessage(id=key, role=role, text=run.text, parts=parts, **fields))
        assert scrollback.provisional_rows(work) == []


def test_a_long_list_shows_where_the_agent_is_and_a_limit_only_when_it_is_near():
    todos = tuple(Todo(f"step {n}", "completed" if n < 4 else "pending") for n in range(12))
    limits = (UsageLimit(name="5-hour", used=0.85), UsageLimit(name="weekly", used=0.3))
    assert work_rows(LiveWork(todos=todos, limits=limits), is_busy=True) == [
        "  ✓ step 3",
        *(f"  □ step {n}" for n in range(4, 8)),
        "  7 more: Ctrl-T",
        "  85% of the 5-hour limit is used.",
    ]
    assert work_rows(LiveWork(todos=todos[:4]), is_busy=False) == []
