import sys
import tomllib

import pandas as pd
import pytest

import paladin_nb as pal
from paladin_nb.adapters.extras import EXTRAS
from tests.support.agents import scripted
from tests.support.kernel import REPOSITORY

USES = {
    "anthropic": lambda: pal.run(scripted(model="anthropic:m"), "Go."),
    "sql": lambda: pal.run(scripted(memory="sqlite:///talk.db"), "Go."),
    "postgres": lambda: pal.configure(registry="postgresql://db.invalid"),
    "redis": lambda: pal.configure(registry="rediss://db.invalid"),
    "dask": lambda: pal.map_rows(scripted(), pd.DataFrame({"a": [1]}), "{a}", client="cluster"),
}


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_names_its_install_commands(extra, monkeypatch):
    *_, (module, requirement) = EXTRAS[extra].items()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(pal.ConfigurationError, match=f"needs {module}") as raised:
        USES[extra]()
    assert f'`%pip install "{requirement}"`' in str(raised.value)
    assert f'`pip install ".[{extra}]"`' in str(raised.value)


def test_the_commands_install_what_the_extras_do():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]
    declared = project["optional-dependencies"]
    assert {extra: [*modules.values()] for extra, modules in EXTRAS.items()} == {
        extra: declared[extra] for extra in declared.keys() - {"lab", "dev"}
    }
