"""Records of each format version, as a real model made them, replay with no model and no server."""

import json
import subprocess
import sys

import pytest

from tests.support.kernel import REPOSITORY, Kernel, private_environment

FIXTURES = REPOSITORY / "tests/fixtures"
STRICT = {"PALADIN_REPLAY": "strict", "PALADIN_APPROVE": "auto"}


@pytest.mark.parametrize(
    ("version", "kinds"),
    [(1, {"reply", "result", "tools"}), (2, {"reply", "result", "tools", "refusal", "failure"})],
)
def test_a_folder_of_records_replays(tmp_path, version, kinds):
    fixture = FIXTURES / f"records_v{version}"
    settings = {**STRICT, "PALADIN_RECORDS": fixture / "paladin_records", "PATH": ""}
    done = subprocess.run(
        [sys.executable, fixture / "scenario.py"],
        env=private_environment(tmp_path, settings),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout == (fixture / "printed.txt").read_text("utf-8")
    records = [json.loads(path.read_bytes()) for path in fixture.glob("*/*/*.json")]
    assert {(each["format"], each["kind"]) for each in records} == {(version, k) for k in kinds}


def test_a_cell_of_records_replays(tmp_path):
    fixture = FIXTURES / "records_v2"
    with Kernel(tmp_path, STRICT) as kernel:
        kernel.run("%load_ext paladin_nb")
        for name in ("records_cell.txt", "scenario.py"):
            assert kernel.run((fixture / name).read_text("utf-8")).error is None
        outputs = json.loads(kernel.run("print(json.dumps(outputs))").stdout)
    assert (
        (fixture / "printed.txt").read_text("utf-8").endswith(json.dumps(outputs, indent=2) + "\n")
    )
