"""The customary imports. A small model forgets them, and is slow to write them, so we add them."""

import symtable
from collections.abc import Collection, Iterator, Mapping
from types import ModuleType
from typing import Any

_MODULES = {
    "duckdb": "import duckdb\n",
    "json": "import json\n",
    "math": "import math\n",
    "statistics": "import statistics\n",
    "np": "import numpy as np\n",
    "pd": "import pandas as pd\n",
    "pl": "import polars as pl\n",
    "plt": "import matplotlib.pyplot as plt\n",
    "scipy": "import scipy\n",
    "sns": "import seaborn as sns\n",
    "stats": "from scipy import stats\n",
}
_CALLABLES = {
    "scipy.stats": "chi2_contingency f_oneway kstest kurtosis mannwhitneyu normaltest pearsonr "
    "shapiro skew spearmanr ttest_ind zscore",
    "sklearn.linear_model": "LinearRegression LogisticRegression",
    "sklearn.metrics": "accuracy_score mean_absolute_error mean_squared_error r2_score",
    "sklearn.model_selection": "train_test_split",
    "sklearn.preprocessing": "LabelEncoder MinMaxScaler StandardScaler",
}
_IMPORTS = _MODULES | {
    name: f"from {module} import {name}\n"
    for module, names in _CALLABLES.items()
    for name in names.split()
}


def with_imports(code: str, taken: Collection[str]) -> str:
    """The code, after an import of each customary name that it needs and that is not `taken`."""
    try:
        top = symtable.symtable(code, "<program>", "exec")
    except (SyntaxError, ValueError):
        return code
    bound = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    needed = {*_globals_read(top)} - bound - {*taken}
    return "".join(line for name, line in _IMPORTS.items() if name in needed) + code


def own_names(variables: Mapping[str, Any], _: bool) -> set[str]:
    """Those of the user's variables that an import would replace with something else."""
    values = {name: variables[name] for name in _IMPORTS if name in variables}
    return {name for name, value in values.items() if not isinstance(value, ModuleType)}


def _globals_read(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced())
    for inner in scope.get_children():
        yield from _globals_read(inner)
