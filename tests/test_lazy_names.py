import subprocess
import sys

import pytest

import paladin_nb as pal


def printed(code):
    return subprocess.run(
        [sys.executable, "-c", f"import sys, paladin_nb as pal\n{code}"],
        capture_output=True,
        text=True,
        check=True,
    ).stdout.strip()


def home_of(name):
    return getattr(getattr(pal, name), "__module__", "")


# One name of each module. `ANALYST` is an instance, so it has the module of its class.
FIRST_NAMES = sorted({"ANALYST", *{home_of(name): name for name in pal.__all__}.values()})


def test_every_public_name_is_listed_and_found():
    offered = [name for name in printed("print(*dir(pal))").split() if not name.startswith("_")]
    ours = [name for name in offered if home_of(name).startswith("paladin_nb")]
    assert sorted(ours) == sorted(pal.__all__)
    assert all(getattr(pal, name) is not None for name in pal.__all__)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Paladn"):
        _ = pal.Paladn


@pytest.mark.parametrize("name", FIRST_NAMES)
def test_any_name_may_be_the_first_that_is_used(name):
    assert printed(f"print(bool(pal.{name}))") == "True"


def test_defining_an_agent_loads_no_adapter_and_no_event_loop():
    loaded = printed("pal.Paladin(system_prompt='Go.', tools=[len]); print(*sys.modules)").split()
    assert [name for name in loaded if name.startswith(("asyncio", "paladin_nb.adapters"))] == []


def test_records_go_beside_the_folder_of_the_import_even_if_a_script_leaves_it(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    printed(
        "import os; os.environ['PALADIN_RECORDS'] = 'kept'; os.chdir('elsewhere')\n"
        "from paladin_nb.testing import ScriptedLlm\n"
        "model = ScriptedLlm(otherwise='Hi', recorded=True)\n"
        "pal.run(pal.Paladin(system_prompt='Go.', model=model), 'Hi')"
    )
    assert [path.parent for path in tmp_path.rglob("kept")] == [tmp_path]
