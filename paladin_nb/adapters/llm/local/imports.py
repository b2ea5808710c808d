"""The customary imports. A small model forgets them, and is slow to write them, so we add them."""

import re

_IMPORTS = {
    "math": "import math\n",
    "np": "import numpy as np\n",
    "pd": "import pandas as pd\n",
    "pl": "import polars as pl\n",
    "plt": "import matplotlib.pyplot as plt\n",
}


def with_imports(code: str) -> str:
    """The code, after an import of each customary name that it uses and does not bind."""
    missing = [
        line
        for name, line in _IMPORTS.items()
        if re.search(rf"(?<![\w.'\"]){name}\.\w", code)
        and not re.search(rf"(import|as|for) {name}\b|\b{name} = ", code)
    ]
    return "".join(missing) + code


def without_imports(code: str) -> str:
    """The code as the model wrote it, so that the engine need not read it again."""
    for line in _IMPORTS.values():
        code = code.removeprefix(line)
    return code
