import gc
import weakref
from functools import partial

import msgspec
import pytest

from omni_daemon.servers.encoding import Encoding
from omni_protocol import framing
from omni_protocol.messages import Message, Text


class Page(msgspec.Struct, tag="page", omit_defaults=True, rename="camel", frozen=True):
    first_items: list
    title: str = ""
    inner: "Page | None" = None


class Item(msgspec.Struct, weakref=True):
    pass


@pytest.mark.parametrize("count", [0, 200, 201, 400, 1001])
async def test_an_answer_is_the_same_as_one_that_is_encoded_at_once(count):
    texts = [f"\0 [{number}]," for number in range(count)]
    line = partial(framing.result_line, "\0")
    for value in (texts, Page(texts, "\0", Page(list(range(count)))), [1, Page(texts)], None):
        assert await Encoding(value, line).finish() == line(value)


async def test_a_long_list_is_encoded_and_freed_a_slice_at_a_time(monkeypatch):
    items = [Item() for _ in range(1000)]
    references, alive, encode = list(map(weakref.ref, items)), [], msgspec.json.encode
    encoding = Encoding([Page(items)])
    del items

    def counting(value):
        alive.append(sum(reference() is not None for reference in references))
        return encode(value)

    monkeypatch.setattr(msgspec.json, "encode", counting)
    await encoding.finish()
    assert alive == [1000, 800, 600, 400, 200]


def test_the_collector_does_not_go_through_messages():
    assert not gc.is_tracked(Message("user", (Text("words"),)))
