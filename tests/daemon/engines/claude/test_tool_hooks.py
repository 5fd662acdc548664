"""Where a hook of the user's on tool calls may come from."""

import pytest

from omni_daemon.engines.claude.hooks import may_run_around_tools
from tests.support.claude import CLAUDE, write_files
from tests.support.driver import launch_for

IN_JSON, IN_MARKDOWN = '{"hooks": {"PostToolUse": []}}', "---\nhooks:\n  PreToolUse:\n---\n"


@pytest.mark.parametrize(
    ("name", "content", "is_found"),
    [
        ("settings.json", '{"hooks": {"Stop": []}}', False),
        ("settings.json", IN_JSON, True),
        ("plugins/cache/shop/tidy/1/hooks/hooks.json", IN_JSON, True),
        ("plugins/cache/shop/tidy/1/skills/tidy/SKILL.md", IN_MARKDOWN, True),
        ("agents/tidy.md", IN_MARKDOWN, True),
    ],
)
def test_a_hook_is_found_wherever_it_is_declared(sealed, name, content, is_found):
    write_files(sealed.home, {f".claude/{name}": content})
    assert may_run_around_tools(launch_for(CLAUDE, sealed)) == is_found
