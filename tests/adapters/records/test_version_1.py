import json
import subprocess
import sys

from tests.support.kernel import REPOSITORY, private_environment

FIXTURE = REPOSITORY / "tests/fixtures/records_v1"


def test_version_1_records_replay_with_no_model_and_no_server(tmp_path):
    settings = {
        "PALADIN_RECORDS": FIXTURE / "paladin_records",
        "PALADIN_REPLAY": "strict",
        "PALADIN_APPROVE": "auto",
        "PATH": "",
    }
    done = subprocess.run(
        [sys.executable, FIXTURE / "scenario.py"],
        env=private_environment(tmp_path, settings),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout == (FIXTURE / "printed.txt").read_text("utf-8")
    kinds = {json.loads(path.read_bytes())["kind"] for path in FIXTURE.glob("*/*/*.json")}
    assert kinds == {"reply", "result", "tools"}
