"""The examples in the docs, run as they are."""

import subprocess
import sys

import pytest

from tests.support.engines import ROOT, nvim
from tests.support.omni import PATIENCE

EXAMPLES = ROOT / "docs/examples"
KEYSTROKES = f"""
local function text()
  return table.concat(vim.fn.getbufline("omni://conversation", 1, "$"), "\\n")
end
local function turns(count)
  assert(vim.wait({PATIENCE}000, function() return #vim.split(text(), "(idle)", true) > count end))
end
vim.cmd.edit("code.py")
vim.api.nvim_feedkeys(vim.keycode("jVj:OmniSend explain<CR>"), "xt", false)
turns(1)
vim.cmd("OmniSend more")
turns(2)
vim.cmd("OmniRerun 0 review it")
turns(3)
io.write(text())
"""


def run(omni, *command):
    return subprocess.run(
        command,
        env=omni.env,
        cwd=omni.project,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
    )


def test_the_python_example_prints_the_reply_or_the_failure(omni):
    command = (sys.executable, "-I", "-S", EXAMPLES / "send.py")
    done = run(omni, *command, "hello")
    assert (done.returncode, done.stdout) == (0, "echo: hello\n"), done.stderr
    failed = run(omni, *command, "FAIL 400 no such luck")
    assert failed.returncode == 1
    assert "no such luck" in failed.stderr


def test_the_neovim_example_sends_a_selection_and_reruns_it(omni, model):
    editor = nvim() or pytest.skip("needs Neovim 0.10 or later: see `make nvim`")
    (omni.project / "code.py").write_text("above\n/clear\ncafé\nbelow\n", encoding="utf-8")
    (script := omni.home / "keystrokes.lua").write_text(KEYSTROKES)
    done = run(omni, editor, "--clean", "--headless", "-u", EXAMPLES / "omni.lua", "-l", script)
    assert done.returncode == 0, done.stderr
    selection = "code.py:2-3\n/clear\ncafé"
    assert ["\n\n".join(request.texts) for request in model.requests] == [
        f"{selection}\n\nexplain",
        f"{selection}\n\nexplain\n\necho: explain\n\nmore",
        f"{selection}\n\nreview it",
    ]
    assert "2 [user] more\n\necho: more\n" in done.stdout
    assert done.stdout.count("== session") == 2
    assert "echo: review it" in done.stdout
