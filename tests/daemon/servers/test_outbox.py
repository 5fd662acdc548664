import trio

from omni_daemon.servers.outbox import Outbox
from omni_protocol.limits import MIB


async def test_all_that_waits_is_taken_at_once_and_in_order():
    outbox = Outbox()
    outbox.put_event(b"a")
    outbox.put_answer(b"b")
    assert await outbox.take() == b"ab"


async def test_a_closed_outbox_gives_what_it_had_and_accepts_no_more():
    outbox = Outbox()
    outbox.put_answer(b"a")
    outbox.close()
    outbox.put_answer(b"b")
    assert [await outbox.take(), await outbox.take()] == [b"a", b""]


async def test_a_client_that_stays_far_behind_is_cut_off(autojump_clock):
    outbox = Outbox()
    with outbox.overflow:
        outbox.put_event(bytes(17 * MIB))
        await trio.sleep(60)
    assert outbox.overflow.cancelled_caught


async def test_a_client_that_catches_up_in_time_is_not_cut_off(autojump_clock):
    outbox = Outbox()
    with outbox.overflow:
        outbox.put_event(bytes(17 * MIB))
        await outbox.take()
        await trio.sleep(60)
    assert not outbox.overflow.cancelled_caught
