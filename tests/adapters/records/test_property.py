"""Over generated frames and programs: the same data replays, and other evidence never does."""

import sys
import tempfile
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
from hypothesis import HealthCheck, event, given, settings, strategies as st

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.records import model, restart

# Among them, texts that look like noise.
NAMES = st.sampled_from(
    [
        "north",
        "south",
        "at 0xDEADBEEF01",
        "x at 0x7f0000000010",
        "Date: 10:00:00",
        "{b, a}",
        "é\n",
        "",
    ]
) | st.text("ab{}', <>:0x", max_size=8)
NUMBERS = st.integers(-3, 3) | st.integers(40_012_340, 40_012_349)
COLUMNS = {"name": NAMES, "n": NUMBERS, "x": st.sampled_from([0.5, 0.1 + 0.2, -1.25, 1e9, np.nan])}
ROWS = st.lists(st.fixed_dictionaries(COLUMNS), min_size=1, max_size=70)
STATEMENTS = [
    "print(df)",
    "print(df.n.sum())",
    "print(df.tail(2).to_dict('records'))",
    "print(df.groupby('name').x.mean())",
    "print(df.sort_values('n', kind='stable').name.tolist())",
    "print(set(df.name))",
    "print(df.name.iloc[-1], object())",
    "print(pl.DataFrame(df.to_dict('list')).group_by('name').agg(pl.col('n').max()))",
    "print(f'{df.x.isna().sum()} missing', file=sys.stderr)",
    "if (df.n < 0).any(): warnings.warn(f'{df.n.min()} is negative')",
    "if df.n.iloc[-1] == 0: raise ValueError(df.name.iloc[-1])",
    "plt.figure(figsize=(1, 1)).add_subplot().plot(df.n.to_numpy(), 'o');",
    "df.describe()",
    "np.repeat(df.n.to_numpy(), 200)",
]
PROGRAMS = st.lists(
    st.lists(st.sampled_from(STATEMENTS), min_size=1, max_size=2).map("\n".join),
    min_size=1,
    max_size=2,
)


@st.composite
def changed_rows(draw):
    """Rows, and the same with one edit, which is most often below those that are described."""
    rows = draw(ROWS)
    other, place = [*rows], len(rows) - 1 - draw(st.integers(0, len(rows) - 1))
    column = draw(st.sampled_from([*COLUMNS]))
    match draw(st.sampled_from(["cell", "cell", "cell", "order", "row"])):
        case "cell":
            other[place] = {**rows[place], column: draw(COLUMNS[column])}
        case "order":
            other.append(other.pop(place))
        case "row":
            other.append(rows[place])
    return rows, other


@settings(
    max_examples=120, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(changed_rows(), PROGRAMS, st.sampled_from(["Look at `df`.", "Look."]))
def test_a_record_replays_for_the_same_data_and_for_no_other_evidence(
    namespace, both, program, task
):
    def run(rows, mode):
        """Gives all that the model was shown, or None if a replay missed."""
        restart(mode)
        pal.configure(records=folder)
        namespace.update(df=pd.DataFrame(rows), np=np, pl=pl, plt=plt, sys=sys, warnings=warnings)
        steps = [*(call("python", code=code) for code in program), "Seen."]
        llm = model(*steps if mode != "strict" else ())
        try:
            assert pal.run(pal.ANALYST.replace(model=llm), task).output == "Seen."
        except pal.ReplayMiss:
            return None
        return [(each.content, each.images) for r in llm.requests[-1:] for each in r.turn]

    rows, other = both
    with tempfile.TemporaryDirectory() as folder:
        shown = run(rows, "auto")
        assert run(rows, "strict") is not None
        replays, is_same = run(other, "strict") is not None, run(other, "off") == shown
    event(f"the model is shown the same: {is_same}")
    # The order of a set is no evidence, and a picture may be too small to show a change.
    is_only_order = "set(" in str(program) and {r["name"] for r in rows} == {
        r["name"] for r in other
    }
    assert is_same or not replays or is_only_order
    assert replays or not is_same or "plt." in str(program)
