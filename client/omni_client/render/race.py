"""The results of a race, as a table."""

from collections.abc import Mapping, Sequence

from omni_client.render import words
from omni_client.render.table import Cell, table
from omni_client.terminal import Style
from omni_protocol.messages import first_line
from omni_protocol.requests.race import Standing
from omni_protocol.views import Outcome, Verdict


def result_label(outcome: Outcome) -> tuple[str, Style]:
    if outcome.status == "idle":
        return "done", "green"
    return outcome.status, words.status_label(outcome.status)[1]


def _verdict_label(outcome: Outcome) -> Cell:
    match outcome.check:
        case Verdict(passed=True):
            return "passed", "green"
        case Verdict(finished=True):
            return "failed", "red"
        case Verdict() if outcome.status == "idle":
            return "stopped", "yellow"
    return "-"


def _is_judged(standings: Sequence[Standing]) -> bool:
    return any(each.outcome and each.outcome.check for each in standings)


def best_first(standings: Sequence[Standing]) -> list[Standing]:
    """Of the attempts that passed, the fastest is first. With no check, the order stays."""

    def rank(standing: Standing) -> tuple[bool, bool, float]:
        outcome = standing.outcome
        assert outcome
        has_passed = outcome.check is not None and outcome.check.passed
        return not has_passed, outcome.status != "idle", standing.seconds or 0

    return sorted(standings, key=rank) if _is_judged(standings) else list(standings)


def race_table(standings: Sequence[Standing], costs: Mapping[str, float]) -> str:
    rows = [_cells(standing, costs) for standing in standings]
    is_judged = _is_judged(standings)
    has_names = any(each.session.name for each in standings)
    wanted = {"NAME": is_judged and has_names, "CHECK": is_judged}
    header = [column for column in rows[0] if wanted.get(column, True)]
    return table(header, [[row[column] for column in header] for row in rows])


def _cells(standing: Standing, costs: Mapping[str, float]) -> dict[str, Cell]:
    outcome = standing.outcome
    assert outcome
    last_words = outcome.reply.rstrip().rpartition("\n\n")[2]
    # The costs are those of whole sessions, and a row may stand for only the last turn of one.
    is_whole = outcome.usage.input_tokens >= standing.session.usage.input_tokens
    cost = outcome.usage.cost or (costs.get(outcome.session) if is_whole else None)
    return {
        "SESSION": (outcome.session, "cyan"),
        "NAME": standing.session.name or "",
        "ENGINE": words.engine_and_model(standing.session),
        "RESULT": result_label(outcome),
        "CHECK": _verdict_label(outcome),
        "FILES": str(len(outcome.files)),
        "TIME": "-" if standing.seconds is None else f"{standing.seconds:.1f}s",
        "TOKENS": f"{outcome.usage.input_tokens + outcome.usage.output_tokens:,}",
        "COST": words.cost(cost) or "-",
        "REPLY": first_line(outcome.problem.message if outcome.problem else last_words),
    }
