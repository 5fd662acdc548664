import asyncio

from omni_client.chat import permission_prompt
from omni_protocol.views import InboxItem


def test_a_request_is_ready_only_after_it_was_drawn_and_the_keys_rested(monkeypatch):
    monkeypatch.setattr(permission_prompt, "_QUIET_SECONDS", 0)

    async def is_ready_after(*steps):
        for step in steps:
            step()
        await asyncio.sleep(0.01)
        return requests.is_ready

    async def check():
        assert not await is_ready_after()
        assert not await is_ready_after(requests.drawn, requests.key_pressed)
        assert await is_ready_after(requests.drawn)
        assert not await is_ready_after(lambda: requests.remove("first"))
        assert await is_ready_after(requests.drawn)

    requests = permission_prompt.Asking(decide=None, on_ready=lambda: None, after_plan=None)
    for key in ("first", "second"):
        requests.add(InboxItem(id=key, kind="permission", session="s", summary="Bash: ls"))
    asyncio.run(check())
