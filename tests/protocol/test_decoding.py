import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_protocol.decoding import decode_json, decode_text
from omni_protocol.errors import OmniError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_users_file_may_be_in_any_unicode_encoding(encoding):
    assert decode_text("café 🙂".encode(encoding), "a.txt") == "café 🙂"


def test_other_bytes_are_refused_with_the_file_and_the_line():
    with pytest.raises(OmniError, match=r"a\.txt, line 2: the text is not UTF-8"):
        decode_text("menu\ncafé\n".encode("latin-1"), "a.txt")


@given(st.lists(st.sampled_from(["\ud83d", "\ude42", "\\", "ud83d", "\ud7ff", "\n"])).map("".join))
def test_only_half_an_emoji_is_replaced(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert decode_json(json.dumps(text).encode(), str) == expected


def test_a_programs_stray_bytes_are_replaced():
    assert decode_json(b'"caf\xe9"', str) == "caf\ufffd"


@pytest.mark.parametrize("data", [b"{", b"[1]", b"[" * 100_000], ids=["cut", "mistyped", "deep"])
def test_bad_json_raises_value_error(data):
    with pytest.raises(ValueError):
        decode_json(data, list[list])
