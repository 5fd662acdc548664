import apsw
import pytest

from omni_daemon.store.codec import Codec
from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.messages import Compaction, Entry, Message, Opaque, Text

CODEC = Codec(Entry)


def nested(depth):
    data = 0
    for _ in range(depth):
        data = [data]
    return Message("assistant", (Opaque(data),))


@pytest.mark.parametrize("text", [None, "\ud83d"], ids=["no string", "half an emoji"])
def test_what_could_not_be_read_back_is_refused(text):
    with pytest.raises(OmniError, match="was not stored"):
        CODEC.encode(Message("user", (Text(text),)))


def test_nesting_up_to_the_limit_is_stored():
    message = nested(limits.NESTING)
    assert CODEC.decode(CODEC.encode(message)) == message


def test_deeper_nesting_is_refused_even_inside_a_summary():
    with pytest.raises(OmniError, match="nested over"):
        CODEC.encode(Compaction((nested(limits.NESTING + 1),)))


def test_a_damaged_value_counts_as_a_damaged_store():
    with pytest.raises(apsw.CorruptError):
        CODEC.decode(b'{"type":"mess')
