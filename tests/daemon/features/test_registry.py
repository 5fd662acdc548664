"""A command's name leads to its request, its operation's module and its operation."""

import importlib
import pkgutil
import re

import pytest

from omni_client.cli import commands
from omni_daemon.servers.dispatch import OPERATIONS

# These commands have no request of their own.
WITHOUT_OPERATION = {"acp", "demo", "doctor"}
SHARED = {
    "approve": "inbox",
    "deny": "inbox",
    "redo": "undo",
    "unpause": "pause",
    "wait": "watch",
}
COMMANDS = sorted({m.name for m in pkgutil.iter_modules(commands.__path__)} - WITHOUT_OPERATION)


def module_name(thing):
    return thing.__module__.rpartition(".")[2]


@pytest.mark.parametrize("method", OPERATIONS)
def test_a_request_is_implemented_in_the_module_of_its_name(method):
    request_type, run = OPERATIONS[method]
    assert module_name(run) == module_name(request_type)


@pytest.mark.parametrize("method", OPERATIONS)
def test_an_operation_is_named_for_its_command_or_its_request(method):
    request_type, run = OPERATIONS[method]
    snake_case = re.sub("(?<=.)(?=[A-Z])", "_", request_type.__name__).lower()
    assert run.__name__ in (module_name(run), snake_case)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_leads_to_a_module_that_names_it(command):
    verb = SHARED.get(command, command)
    [module] = {run.__module__ for _, run in OPERATIONS.values() if module_name(run) == verb}
    typed = command.rstrip("_").replace("_", "-")
    assert f"`omni {typed}`" in importlib.import_module(module).__doc__
