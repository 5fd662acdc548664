"""Which commands surely only read."""

import pytest

from omni_daemon.engines.common.shell import only_reads

READING = [
    "cat a.txt",
    "cd src && ls -la; pwd",
    "nl -ba a.py | sed -n '10,20p;40,$p'",
    "sed -n 5p a b",
    "rg -n 'a > b|$(c)' --glob '*.py' src | head -n 20",
    'grep -rn "two words" . || true',
    "find . -name '*.py' -type f -print",
    "git status --short\ngit diff --stat HEAD\ngit log --oneline -5",
]
OTHERS = [
    *("", " ", None, ["cat", "a"], "cat " + "a" * 5000),
    *("cat a > b", "cat a >> b", "cat <<E\nE", "cat <(touch a)", "cat a &", "(cat a)"),
    *("echo $(touch a)", "echo `touch a`", 'echo "$(touch a)"', 'echo "\\"" > a "\\""'),
    *("cat a; touch b", "cat a\ntouch b", "cat a | tee b", "ls && rm a", "ls # '\ntouch a #'"),
    *("./cat a", "PATH=. cat a", "env cat a", "sort -o a a", "uniq a b", "rg a *"),
    *("sed -i s/a/b/ a", "sed -n 1p -i a", "sed -n '1w b' a", "sed -n '1p;1e rm a' a", "sed -n"),
    *("rg --pre ./x a", "rg --pre=./x a", "rg -nz a", "rg '--hostname-bin' x a"),
    *("find . -delete", "find . -execdir rm '{}' +", "find . -fprintf a b", "find -ok rm ';'"),
    *("git", "git add a", "git -c a=b diff", "git diff --output=a", "git log --outp a"),
    "git diff --ext-diff",
]


@pytest.mark.parametrize("script", READING)
def test_a_plain_command_of_known_programs_only_reads(script):
    assert only_reads(script)


@pytest.mark.parametrize("script", OTHERS, ids=lambda script: repr(script)[:40])
def test_any_other_can_write(script):
    assert not only_reads(script)
