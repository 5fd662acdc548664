"""The socket protocol's reference, from its JSON Schema."""

import inspect
import json
import re
from typing import get_args

from omni_protocol import errors
from omni_protocol.version import PROTOCOL
from tests.generate.protocol_schema import schema

_TOP = f"""\
# Socket protocol {PROTOCOL}: reference

`python -m tests.generate` makes this page and [protocol.schema.json](protocol.schema.json) from the
types in `omni_protocol`. [protocol.md](protocol.md) is the guide. A field with a default may be
left out, by either side.

[Methods](#methods) · [Events](#events) · [Errors](#errors) · [Types](#types)"""
_PYTHON_WORDS = {"None": "null", "True": "true", "False": "false"}


def _name(reference):
    return reference["$ref"].rpartition("/")[2]


class _Page:
    def __init__(self):
        self.definitions = schema()["$defs"]
        self.methods = {_name(m["properties"]["params"]): m for m in schema()["oneOf"]}
        published = self.definitions["Published"]["properties"]["event"]
        self.events = list(map(_name, published["anyOf"]))

    def wire_name(self, name):
        if name in self.methods:
            return self.methods[name]["properties"]["method"]["const"]
        is_event = name in self.events
        return self.definitions[name]["properties"]["type"]["enum"][0] if is_event else name

    def prose(self, described):
        """Docstrings speak of Python's classes, and a reader of this page knows only the wire."""
        text = " ".join(described.get("description", "").split())
        text = re.sub(r"\b(None|True|False)\b", lambda m: f"`{_PYTHON_WORDS[m[0]]}`", text)
        return re.sub(r"(?<=`)[A-Z]\w+(?=[`.])", lambda m: self.wire_name(m[0]), text)

    def type_of(self, described):
        match described:
            case {"$ref": _}:
                name = self.wire_name(_name(described))
                return f"[{name}](#{name.lower().replace('.', '')})"
            case {"enum": values}:
                return ", ".join(f"`{json.dumps(value)}`" for value in values)
            case {"anyOf": choices}:
                return " or ".join(map(self.type_of, choices))
            case {"type": "array", "items": dict(items)}:
                inner = self.type_of(items)
                return f"list of ({inner})" if " or " in inner else f"list of {inner}"
            case {"type": "object", "additionalProperties": dict(values)}:
                return f"map to {self.type_of(values)}"
        return described.get("type", "any")

    def section(self, name, *facts):
        definition = self.definitions[name]
        rows = []
        for field, described in definition.get("properties", {}).items():
            if field in definition.get("required", ()):
                default = "required"
            else:
                default = f"`{json.dumps(described['default'])}`" if "default" in described else ""
            if not (field == "type" and name in self.events):
                rows.append((f"`{field}`", self.type_of(described), default, self.prose(described)))
        table = _table(("Field", "Type", "Default", "Meaning"), rows)
        return [f"### {self.wire_name(name)}", self.prose(definition), *facts, table]

    def blocks(self):
        yield from (_TOP, "## Methods")
        for name, method in self.methods.items():
            facts = f"Result: {self.type_of(method['x-result'])}. Effect: {method['x-effect']}."
            yield from self.section(name, facts + " Slow." * method["x-slow"])
        yield "## Events"
        yield "Each is the `event` of a [Published](#published), and its `type` is its heading."
        for name in self.events:
            yield from self.section(name)
        yield "## Errors"
        yield "An answer's `error` is a [Fault](#fault). Its `data.kind` is one of these."
        comments = dict(re.findall(r'"(\w+)",  # (.*)', inspect.getsource(errors)))
        kinds = [(f"`{kind}`", comments.get(kind, "")) for kind in get_args(errors.ErrorKind)]
        yield from (_table(("Kind", "Meaning"), kinds), "## Types")
        for name in self.definitions:
            if name not in self.methods and name not in self.events:
                yield from self.section(name)


def _table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows] if rows else []
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def page():
    return "\n\n".join(filter(None, _Page().blocks())) + "\n"
