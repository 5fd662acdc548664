import msgspec
import pytest
from msgspec import inspect

from omni_daemon.servers.dispatch import OPERATIONS
from omni_protocol.errors import OmniError
from omni_protocol.requests.edit_history import Target
from tests.support.control import converse


def is_number(kind):
    kinds = kind.types if isinstance(kind, inspect.UnionType) else [kind]
    return any(isinstance(each, inspect.IntType | inspect.FloatType) for each in kinds)


@pytest.mark.parametrize("number", [10**30, 2**63 - 1, -(10**30)])
def test_no_number_in_a_request_is_taken_for_a_bug(omni, number):
    session = converse(omni, "hello")
    required = {"session": session, "message": "0", "target": Target(session=session)}
    kinds = {}
    for method, (request, _) in OPERATIONS.items():
        for field in inspect.type_info(request).fields:
            if is_number(field.type) and method != "hello":
                values = {
                    each.name: required.get(each.name, "hello")
                    for each in msgspec.structs.fields(request)
                    if each.required or each.name == "session"
                }
                try:
                    omni.connect().call(request(**values | {field.name: number}))
                    kinds[method, field.name] = None
                except OmniError as error:
                    kinds[method, field.name] = error.problem.kind
    assert ("session.prompts", "limit") in kinds
    assert [key for key, kind in kinds.items() if kind in ("internal", "daemon")] == []
