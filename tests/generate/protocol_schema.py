"""The socket protocol's JSON Schema, from the types in omni_protocol and their docstrings."""

import ast
import inspect
import json
import pkgutil
from functools import cache
from importlib import import_module
from itertools import pairwise

import msgspec
from msgspec import Struct

import omni_protocol
from omni_protocol.events import Published
from omni_protocol.framing import Fault
from omni_protocol.requests import Request, result_type
from omni_protocol.version import PROTOCOL

_ABOUT = (
    "The root describes a request. Each method's x-result describes the result of its answer, "
    "Fault the error of an answer, and Published the params of an event notification."
)


@cache
def _structs():
    modules = pkgutil.walk_packages(omni_protocol.__path__, "omni_protocol.")
    return [
        value
        for module in modules
        for value in vars(import_module(module.name)).values()
        if isinstance(value, type) and issubclass(value, Struct) and value.__module__ == module.name
    ]


def requests():
    return [shape for shape in _structs() if issubclass(shape, Request) and shape is not Request]


def _field_docs(shape):
    """Reads the fields' docstrings from the source, because Python does not keep them."""
    docs = {}
    for owner in reversed([base for base in shape.__mro__ if base in _structs()]):
        for field, after in pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
            match field, after:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docs[name] = inspect.cleandoc(text)
    return docs


def _definition_name(shape, definitions):
    """msgspec qualifies a name that two types share."""
    qualified = f"{shape.__module__}.{shape.__qualname__}"
    names = (qualified, qualified.replace(".", "_"), shape.__name__)
    return next((name for name in names if name in definitions), None)


@cache
def schema():
    shapes = requests()
    (*parts, _, _), definitions = msgspec.json.schema_components(
        [*shapes, *map(result_type, shapes), Published, Fault]
    )
    for shape in _structs():
        if name := _definition_name(shape, definitions):
            docs = _field_docs(shape)
            for field in msgspec.structs.fields(shape):
                if field.name in docs:
                    described = definitions[name]["properties"][field.encode_name]
                    described["description"] = docs[field.name]
    methods = [
        {
            "properties": {"method": {"const": shape.method}, "params": params},
            "x-result": result,
            "x-effect": shape.effect,
            "x-slow": shape.slow,
        }
        for shape, params, result in zip(shapes, parts, parts[len(shapes) :], strict=False)
    ]
    whole = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"omni socket protocol {PROTOCOL}",
        "description": _ABOUT,
        "type": "object",
        "properties": {"jsonrpc": {"const": "2.0"}, "id": {"type": ["integer", "string", "null"]}},
        "required": ["jsonrpc", "method"],
        "oneOf": sorted(methods, key=lambda method: method["properties"]["method"]["const"]),
        "$defs": dict(sorted(definitions.items())),
    }
    return msgspec.json.decode(msgspec.json.encode(whole))


def page():
    return json.dumps(schema(), indent=2, ensure_ascii=False) + "\n"
