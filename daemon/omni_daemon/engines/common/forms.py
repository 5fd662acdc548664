"""An MCP server's form as questions, and the answers as the content that it asked for."""

from typing import Any

from omni_protocol.settings import Answer, Question

Schema = dict[str, Any]


def questions(schema: Schema) -> tuple[Question, ...]:
    """Returns one question for each field of a `requestedSchema`."""
    required = schema.get("required") or ()
    return tuple(
        _question(name, field, is_required=name in required)
        for name, field in _fields(schema).items()
    )


def content(schema: Schema, answer: Answer) -> dict[str, Any]:
    """Returns the filled form. A field that was left empty takes its default, or is left out."""
    choices = answer.choices or [(reply,) if reply else () for reply in answer.replies]
    filled = {}
    for (name, field), labels in zip(_fields(schema).items(), choices, strict=False):
        if labels:
            values = [_value(field, label) for label in labels]
            filled[name] = values if field.get("type") == "array" else values[0]
        elif field.get("default") is not None:
            filled[name] = field["default"]
    return filled


def _fields(schema: Schema) -> dict[str, Schema]:
    return schema.get("properties") or {}


def _question(name: str, field: Schema, *, is_required: bool) -> Question:
    options, kind, default = _options(field), field.get("type"), field.get("default")
    title = field.get("title") or name
    text = field.get("description") or title
    return Question(
        text=text if default is None else f"{text} (default: {default})",
        options=tuple(options),
        header="" if text == title else title,
        multiple=kind == "array",
        only_options=bool(options),
        optional=not is_required or default is not None,
        expects=kind if kind in ("number", "integer") and not options else "text",
    )


def _options(field: Schema) -> dict[str, Any]:
    """Returns the values that a field allows, by their labels."""
    if field.get("type") == "boolean":
        return {"true": True, "false": False}
    field = field.get("items") or field
    if titled := field.get("oneOf") or field.get("anyOf"):
        constants = (each for each in titled if "const" in each)
        return {str(each.get("title") or each["const"]): each["const"] for each in constants}
    values = field.get("enum") or ()
    return dict(zip(map(str, field.get("enumNames") or values), values, strict=False))


def _value(field: Schema, label: str) -> Any:
    if label in (options := _options(field)):
        return options[label]
    if field.get("type") not in ("number", "integer"):
        return label
    try:
        return int(label)
    except ValueError:
        return float(label)
