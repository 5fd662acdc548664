"""The comparison itself hides nothing."""

from pathlib import Path
from uuid import uuid4

from omni_daemon.mock_model import Request
from tests.differential.compare import differences, text_of
from tests.differential.declared import set_aside
from tests.differential.run import Record, Step


def run_with(*bodies, root="/tmp/omni-abc", asked=0, files=None):
    fields = {"api": "responses", "path": "/", "headers": {}, "raw": b"", "arrived": 0}
    step = Step("hello", asked, [Request(body=body, **fields) for body in bodies], is_after=True)
    return text_of(Record(Path(root), [step], files or {}))


def saying(text):
    return {"input": [{"role": "user", "content": text}]}


def test_runs_that_differ_only_in_ids_and_paths_are_alike():
    one = run_with(saying(f"{uuid4()} /tmp/omni-abc"))
    other = run_with(saying(f"{uuid4()} /tmp/omni-xyz"), root="/tmp/omni-xyz")
    assert differences(one, other) == []


def test_a_changed_word_is_shown_once_however_many_requests_repeat_it():
    (shown,) = differences(*(run_with(saying(word), saying(word)) for word in ("tabs", "spaces")))
    assert "tabs" in shown and "spaces" in shown


def test_a_cache_key_that_changes_during_a_run_is_a_difference():
    first, second = ({"prompt_cache_key": str(uuid4())} for _ in range(2))
    assert differences(run_with(first, first), run_with(first, second))


def test_a_permission_request_is_a_difference():
    assert differences(run_with(asked=0), run_with(asked=1))


def test_the_content_of_a_file_is_a_difference():
    assert differences(run_with(files={"a": "mine"}), run_with(files={"a": "theirs"}))


def test_a_declared_difference_that_does_not_appear_is_reported():
    text = "\n" + run_with(saying("hello"))
    *_, gone = set_aside("gemini-jobs", "failure", text, text)
    assert gone == ["Failed prompt kept"]
