from unittest.mock import AsyncMock

import trio

from omni_daemon.runtime import memory


async def test_memory_is_given_back_after_the_last_work_and_never_in_a_turn(
    autojump_clock, monkeypatch
):
    times = []

    async def run_sync(function):
        function()
        times.append(trio.current_time())

    monkeypatch.setattr(trio.to_thread, "run_sync", run_sync)
    monkeypatch.setattr(memory.gc, "collect", lambda: 0)
    async with trio.open_nursery() as nursery:
        trimmer = memory.Trimmer(
            nursery, AsyncMock(), is_streaming=lambda: 60 < trio.current_time() < 100
        )
        for pause in (3, 3, 60, 60, 0):
            trimmer.trim_when_quiet()
            await trio.sleep(pause)
    assert times == [11, 131]
