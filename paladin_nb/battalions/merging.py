"""Several members' answers as one."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from paladin_nb.core.context import notify
from paladin_nb.core.delegation import labelled
from paladin_nb.core.errors import ConfigurationError, ExecutionError, did_you_mean
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.scheduler import Scheduler

Results = Mapping[str, PaladinResult]
Merge = str | Callable[[dict[str, PaladinResult]], Any]


def check_merge(merge: Merge, *known: str) -> None:
    if isinstance(merge, str) and merge not in known:
        raise ConfigurationError(
            f"merge must be {', '.join(known)} or a function, not {merge!r}."
            + did_you_mean(merge, known)
        )


def merged(merge: Merge, results: Results) -> PaladinResult:
    """Merges the results of the members that succeeded."""
    if callable(merge):
        return _by_function(merge, results)
    if merge == "majority":
        return _majority(results)
    values = {name: each.value for name, each in results.items() if each.value is not None}
    output = labelled({name: each.output for name, each in results.items()})
    return PaladinResult(output=output, value=values or None)


def merged_so_far(scheduler: Scheduler) -> PaladinResult:
    """All that the members wrote before the run ended early."""
    wrote = {name: each.output for name, each in scheduler.results.items() if each.output}
    return PaladinResult(output=labelled(wrote))


def _majority(results: Results) -> PaladinResult:
    votes = {name: _vote(each.output) for name, each in results.items()}
    (top, count), *rest = Counter(votes.values()).most_common()
    winner = next(name for name, vote in votes.items() if vote == top)
    if rest and rest[0][1] == count:
        notify(f"The vote was a tie, so the first of the answers, {winner}'s, won.", warning=True)
    return results[winner]


def _vote(output: str) -> str:
    """An answer without what does not change it: case, spacing, a full stop, the order of keys."""
    try:
        output = json.dumps(json.loads(output), sort_keys=True, ensure_ascii=False)
    except (ValueError, RecursionError):
        output = " ".join(output.split())
    return output.casefold().rstrip(".!")


def _by_function(
    merge: Callable[[dict[str, PaladinResult]], Any], results: Results
) -> PaladinResult:
    try:
        answer = merge(dict(results))
    except Exception as error:
        raise ExecutionError(f"The merge function raised {error!r}.") from error
    if isinstance(answer, PaladinResult):
        return answer
    return PaladinResult(output=str(answer), value=None if isinstance(answer, str) else answer)
