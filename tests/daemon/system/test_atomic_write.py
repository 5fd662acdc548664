import stat

import pytest

from omni_daemon.system.atomic_write import replacing, write_atomically


@pytest.fixture
def file(tmp_path):
    (tmp_path / "folder").mkdir()
    path = tmp_path / "folder/file"
    path.write_bytes(b"old")
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("durable", [False, True])
def test_only_the_new_file_remains(file, durable):
    write_atomically(file, b"new", durable=durable)
    assert contents(file.parent) == {"file": b"new"}


def test_the_new_file_is_private(file):
    write_atomically(file, b"new")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_an_error_in_the_body_leaves_only_the_old_file(file):
    with pytest.raises(KeyError), replacing(file, b"new"):
        raise KeyError
    assert contents(file.parent) == {"file": b"old"}


def test_a_link_in_place_of_the_draft_is_not_followed(file):
    other, draft = file.with_name("other"), file.with_name("draft")
    other.write_bytes(b"untouched")
    draft.symlink_to(other)
    write_atomically(file, b"new", draft=draft)
    assert contents(file.parent) == {"file": b"new", "other": b"untouched"}
