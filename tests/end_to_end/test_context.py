"""`omni context`."""

from inline_snapshot import snapshot

from tests.support.output import output_of


def test_context_gives_the_size_of_each_message(example):
    assert output_of(example, "context", "parser") == snapshot("""\
session1  Idle  parser  chat:rehearsal  /project

0 [user] ~5 tokens
Write a parser.

1 [assistant] ~7 tokens
echo: Write a parser.

2 [user] ~5 tokens
Add tests for it.

3 [assistant] ~7 tokens
echo: Add tests for it.

0-1 █████████████▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒   12  Write a parser.
2-3 █████████████▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒   12  Add tests for it.
█ prompt 10  ▒ reply 14  ░ tool output 0

4 messages, ~24 tokens. The window is assumed to be 120,000.
With the engine's own prompt, the last request had 23.
Heaviest: 1 [assistant] ~7, 3 [assistant] ~7, 0 [user] ~5, 2 [user] ~5
""")
