from omni_client.chat.file_search import ProjectFiles, beginning_with


def test_a_plain_folder_is_searched_by_name_first_and_then_by_scattered_letters(tmp_path):
    for path in ("parse/a.py", "src/deep/Parser.py", "sparse.py", "İ]^.md", "node_modules/parse"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    files = ProjectFiles(str(tmp_path))
    assert files.containing("pars") == ["src/deep/Parser.py", "sparse.py", "parse/a.py"]
    assert files.spelling("sdP") == ["src/deep/Parser.py"]
    assert files.containing("İ]") == files.spelling("İ^m") == ["İ]^.md"]
    assert beginning_with("s", str(tmp_path)) == ["sparse.py", "src/"]
