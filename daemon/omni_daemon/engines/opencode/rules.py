"""The permission rules that make opencode ask. No I/O.

Of the rules that match a call, the last decides. An agent's list begins with opencode's own, the
first of which allows everything, and goes on with the user's. A session's rules come after all
those, so omni repeats the agent's list there, with a beginning that asks.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common import unmask
from omni_daemon.engines.opencode.records import Shape

# These change nothing and reach no other machine. `external_directory` confines the others.
HARMLESS = ("read", "glob", "grep", "list", "lsp", "skill", "task", "todowrite", "question")
# opencode itself allows these to its sub-agent for exploring.
_EXPLORERS_OWN = ("bash", "webfetch", "websearch")
# A sub-agent has these only if its own rules name them.
_NOT_FOR_SUBAGENTS = ("task", "todowrite")


class Rule(Struct, frozen=True):
    permission: str
    action: str
    pattern: str


class Agent(Shape):
    name: str
    permission: list[Rule]
    mode: str = "all"
    native: bool | None = None


class SessionRules(Struct):
    main: list[Rule]
    subagents: dict[str, list[Rule]]
    every_command_is_asked: bool
    """Whether no command may run that omni has not allowed."""


def _always(permission: str, action: str) -> Rule:
    return Rule(permission=permission, action=action, pattern="*")


def for_agent(agent: Agent, launch: Launch) -> list[Rule]:
    if not launch.tools:
        return [_always("*", "deny")]
    own = list(agent.permission)
    if own[:1] == [_always("*", "allow")]:
        del own[0]
    if agent.native and agent.name == "explore":
        for name in _EXPLORERS_OWN:
            if (rule := _always(name, "allow")) in own:
                own[own.index(rule)] = _always(name, "ask")
    rules = [_always("*", "ask"), *(_always(name, "allow") for name in HARMLESS), *own]
    if launch.permissions == "plan":
        rules = _only_reading(rules, "webfetch", "websearch")
    elif launch.permissions == "read-only":
        rules = _only_reading(rules)
    if unmask.is_offered(launch):
        rules.append(_always(f"{unmask.SERVER}_{unmask.TOOL}", "allow"))
    return rules


def _only_reading(rules: list[Rule], *more: str) -> list[Rule]:
    """A tool that is always denied is not offered to the model."""
    return [_always("*", "deny")] + [
        Rule(permission=name, action=rule.action, pattern=rule.pattern)
        for name in (*HARMLESS, "external_directory", *more)
        for rule in rules
        if fnmatchcase(name, rule.permission)
    ]


def for_session(
    main: Agent, agents: Sequence[Agent], launch: Launch, primary_tools: Sequence[str]
) -> SessionRules:
    """`primary_tools` are those that no sub-agent may have."""

    def as_subagent(agent: Agent) -> list[Rule]:
        named = {rule.permission for rule in agent.permission}
        withheld = [*(name for name in _NOT_FOR_SUBAGENTS if name not in named), *primary_tools]
        return for_agent(agent, launch) + [_always(name, "deny") for name in withheld]

    subagents = {agent.name: as_subagent(agent) for agent in agents}
    allowed = (rule for rules in subagents.values() for rule in rules if rule.action == "allow")
    allows_commands = any(fnmatchcase("bash", rule.permission) for rule in allowed)
    return SessionRules(
        main=for_agent(main, launch),
        subagents=subagents,
        every_command_is_asked=launch.permissions != "all" and not allows_commands,
    )


def for_interface(agent: Agent, launch: Launch) -> list[Rule]:
    """Returns the rules for opencode's own interface, where omni answers nothing.

    A sub-agent there would ask nothing, so starting one is asked about.
    """
    if launch.permissions == "all":
        return []
    allowed, asked = _always("task", "allow"), _always("task", "ask")
    return [asked if rule == allowed else rule for rule in for_agent(agent, launch)]
