"""The pages under docs/ that are made from the source. `python -m tests.generate` writes them."""

from tests.generate import command_reference, protocol_reference, protocol_schema

PAGES = {
    "docs/commands.md": command_reference.page,
    "docs/protocol.schema.json": protocol_schema.page,
    "docs/protocol-reference.md": protocol_reference.page,
}
