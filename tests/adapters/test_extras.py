import re
import sys
import tomllib

import pandas as pd
import pytest

import paladin_nb as pal
from tests.support.agents import scripted
from tests.support.documents import pdf
from tests.support.kernel import REPOSITORY

USES = {
    "anthropic": lambda: pal.run(scripted(model="anthropic:m"), "Go."),
    "sql": lambda: pal.run(scripted(memory="sqlite:///talk.db"), "Go."),
    "postgres": lambda: pal.configure(registry="postgresql://db.invalid"),
    "redis": lambda: pal.configure(registry="rediss://db.invalid"),
    "consul": lambda: pal.configure(registry="consul://db.invalid/tools"),
    "pdf": lambda: pal.documents(pdf("a.pdf", "Text.")),
    "dask": lambda: pal.map_rows(scripted(), pd.DataFrame({"a": [1]}), "{a}", client="cluster"),
}
PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"lab", "dev"} | USES.keys()))
@pytest.mark.parametrize("missing", [slice(-1, None), slice(None)], ids=["one", "all"])
def test_a_missing_extra_names_the_commands_that_install_it(extra, missing, monkeypatch):
    requirements = EXTRAS[extra][missing]
    modules = [re.match(r"(?:py-)?(\w+)", each)[1] for each in requirements]
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(pal.ConfigurationError, match=f"needs {' and '.join(modules)}") as raised:
        USES[extra]()
    quoted = " ".join(f'"{each}"' for each in requirements)
    assert f"`%pip install {quoted}`" in str(raised.value)
    assert f'`pip install ".[{extra}]"`' in str(raised.value)
