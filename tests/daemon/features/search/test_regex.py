import pytest
import regex
from hypothesis import assume, given
from hypothesis import strategies as st

from omni_daemon.features.search.needles import needles_of
from omni_daemon.store import search_index
from omni_protocol.errors import OmniError
from omni_protocol.requests.search import Search

PIECES = ["abc", "cab", "b", *"?*+|.", "{0,1}", "(abc|c)", "(?:bca)", "[ab]", r"\.", r"\w", "[]a]"]


@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.data())
def test_every_match_holds_one_of_the_needles(pattern, data):
    assume(needles := needles_of(pattern))
    assume(not regex.search(r"(^|[|?*+}])[?*+{]", pattern))
    text = data.draw(st.from_regex(pattern, fullmatch=True, alphabet="abc.]"))
    assert any(needle in text for needle in needles)


@pytest.mark.parametrize("pattern", ["(?x) a b c", "abcd{e<=1}", r"\x41bcd", "abc|d", "[[:a:]]bcd"])
def test_a_pattern_that_may_match_without_its_letters_has_no_needles(pattern):
    assert needles_of(pattern) is None


@pytest.mark.parametrize("is_indexed", [False, True])
@pytest.mark.parametrize(
    "pattern, matches",
    [
        (r"port \d+", ["PORT 9090", "port 8080"]),
        (r"^\w+ \d{4}$", ["PORT 9090", "port 8080"]),
        (r'say "hi"|café', ["Café", 'say "hi"']),
        (r"(?-i:PORT)", ["PORT"]),
    ],
)
async def test_a_pattern_finds_its_matches(run, monkeypatch, is_indexed, pattern, matches):
    for text in ('say "hi"\nport 8080', "Cafe\u0301\nPORT 9090", "port eighty"):
        await run.turn(text)
    if is_indexed:
        monkeypatch.setattr(search_index, "_LEAST_BATCH_BYTES", 0)
        assert search_index.catch_up(run.daemon.database.reader, 0) == 0
    found = await run.call(Search(query=pattern, regex=True, role="user"))
    assert [hit.snippet[slice(*hit.match)] for hit in found.hits] == matches


async def test_a_broken_pattern_is_refused(run):
    with pytest.raises(OmniError, match="not a regular expression"):
        await run.call(Search(query="port (", regex=True))
