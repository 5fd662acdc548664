"""What Codex adds to a prompt: the text of each skill that it names with `$`.

Each is a user item of its own after the prompt's, and goes back to Codex as one.
"""

import re
from collections.abc import Sequence

from omni_daemon.engines.codex.records import KIND, METADATA, Json
from omni_daemon.engines.common.expansions import Collector
from omni_protocol.messages import Expansion, Message, Text

_SKILL = re.compile(r"<skill>\s*<name>(.*?)</name>")


class Expansions(Collector):
    def take(self, item: Json, prompts: Sequence[Message]) -> bool:
        """Says whether it took this item for the last prompt."""
        if "user.text" in str(item.get(METADATA)):
            return False  # A person typed it.
        match item:
            case {"role": "user", "content": [{"text": str(text)}]} if skill := _SKILL.match(text):
                if prompts and not prompts[-1].synthetic:
                    self.add(prompts[-1].id, Text(text, f"${skill[1]}", Expansion(engine=KIND)))
                    return True
        return False
