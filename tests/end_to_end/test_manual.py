"""The manual's commands run as they are written."""

import re
import shlex

import pytest

from omni_daemon.system import config
from tests.support.engines import ROOT

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
AS_THE_TUTORIAL_SAYS = """
if name == 'omni-plan.txt':
    text = text.replace('pick 0', 'edit 0').replace('pick 1 ', 'drop 1 ')
else:
    text = text.replace('XML', 'JSON')
"""


def blocks(path, language):
    return re.findall(rf"^```{language}\n(.*?)^```", path.read_text(), re.DOTALL | re.MULTILINE)


def follow(omni, path):
    (omni.home / "config.toml").unlink()
    for line in "".join(blocks(path, "sh")).splitlines():
        program, *words = shlex.split(line, comments=True)
        assert program == "omni"
        omni(*words, env=omni.editor(AS_THE_TUTORIAL_SAYS))


def test_the_readme(omni, model):
    follow(omni, ROOT / "README.md")
    assert model.last.texts == [
        "why is the build slow?",
        "echo: why is the build slow?",
        "check that",
    ]
    assert omni.json("show")["session"]["engine"] == "codex"


@pytest.mark.slow
def test_the_tutorial(omni, model):
    follow(omni, ROOT / "docs/tutorial.md")
    assert b"JSON." in model.last.raw
    assert not any("XML" in text for text in model.last.texts)
    assert omni.texts()[0].endswith("JSON.")
    assert omni.texts()[-1].endswith("Shorter, please.")


@pytest.mark.parametrize("path", MANUAL, ids=lambda path: path.name)
def test_links_lead_somewhere_and_configurations_parse(path):
    prose = re.sub(r"^```.*?^```", "", path.read_text(), flags=re.DOTALL | re.MULTILINE)
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
        assert (path.parent / target).exists(), target
    for block in blocks(path, "toml"):
        config.parse(block)
