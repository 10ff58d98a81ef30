"""The runner behind `make test`."""

import sys

from tests import suite
from tests.lab.client import CHECKOUT

MEETS = """
import os, time
open({0!r}, "w")
for _ in range(600):
    if os.path.exists({1!r}):
        exit()
    time.sleep(0.1)
exit(1)
"""


def python(name, code):
    return name, [sys.executable, "-c", code]


def test_every_scenario_and_integration_test_is_in_one_group():
    names = [name for name, _ in (*suite.MAIN, *suite.MORE, *suite.SLOW, *suite.ALONE) if "sites" not in name]
    files = [path.stem.removeprefix("test_") for path in CHECKOUT.glob("tests/integration/test_*.py")]
    scenarios = [path.parent.name for path in CHECKOUT.glob("molecule/*/molecule.yml")]
    assert sorted([*names, "real_driver"]) == sorted([*files, *scenarios, "mutation", "sanity"])


def test_two_run_at_once(tmp_path):
    one, other = str(tmp_path / "one"), str(tmp_path / "other")
    assert suite.run([python("one", MEETS.format(one, other)), python("other", MEETS.format(other, one))])


def test_a_failure_stops_the_rest_and_is_shown(tmp_path, capsys):
    jobs = [
        python("endless", "import time; time.sleep(999)"),
        python("broken", "exit('the cause')"),
        python("later", f"open({str(tmp_path / 'ran')!r}, 'w')"),
    ]
    assert not suite.run(jobs)
    assert "the cause\nFAILED broken" in capsys.readouterr().out
    assert not (tmp_path / "ran").exists()
