"""The customary imports. A small model forgets them, and is slow to write them, so we add them."""

import re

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
# Each name, what follows it where it is used, and its import.
_IMPORTS = [(name, r"\.\w", line) for name, line in _MODULES.items()] + [
    (name, r"\(", f"from {module} import {name}\n")
    for module, names in _CALLABLES.items()
    for name in names.split()
]


def with_imports(code: str) -> str:
    """The code, after an import of each customary name that it uses and does not bind."""
    missing = [
        line
        for name, use, line in _IMPORTS
        if re.search(rf"(?<![\w.'\"])(?<!from ){name}{use}", code)
        and not re.search(rf"(?m)(^(?>.*?import ).*|as |for |def )\b{name}\b|\b{name} = ", code)
    ]
    return "".join(missing) + code
