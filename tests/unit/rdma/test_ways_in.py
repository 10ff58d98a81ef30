"""The site's variables on their way to the timer and the commands, and the ports in a vendor's report."""

import json

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._cli import arguments, checks
from ansible_collections.gpufleet.core.plugins.module_utils._doctor import catalogue
from ansible_collections.gpufleet.core.plugins.module_utils._health import units_text
from ansible_collections.gpufleet.core.plugins.module_utils._health.settings import HealthSettings
from ansible_collections.gpufleet.core.plugins.module_utils._system.seen_rules import sites_request
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings
from ansible_collections.gpufleet.core.plugins.module_utils._vendor_report import sources

from tests.rails import changed, h100

SITE = SharedSettings(rails=["mlx5_0", "mlx5_4:2"], expected_rails=2)


def options(shared):
    return units_text.options_text(HealthSettings(), shared, [], drains=True)


def asked(*words):
    request = checks.request_of(arguments.parser().parse_args(words))
    return request.rails, request.expected_rails


def test_the_timer_and_the_commands_get_them_unless_a_flag_says_otherwise(tmp_path, monkeypatch):
    monkeypatch.setattr(units_text, "OPTIONS_PATH", str(tmp_path / "health.env"))
    assert asked("doctor") == ([], 0)
    assert asked(*units_text.timers_words(options(SITE))) == (SITE.rails, 2)
    (tmp_path / "health.env").write_text(options(SITE))
    assert asked("doctor") == asked("report") == (SITE.rails, 2)
    assert asked("doctor", "--rail=rxe0", "--expected-rails=0") == (["rxe0"], 0)


@pytest.mark.parametrize(
    ("ignore", "words", "expected"),
    [([], [], 8), ([], ["--gpus=0"], 0), ([], ["--gpus=2"], 2), (["pci.missing"], [], 0)],
)
def test_so_does_the_expected_number_of_gpus(tmp_path, monkeypatch, ignore, words, expected):
    monkeypatch.setattr(units_text, "OPTIONS_PATH", str(tmp_path / "health.env"))
    text = units_text.options_text(HealthSettings(), SharedSettings(expected_gpus=8), ignore, drains=True)
    (tmp_path / "health.env").write_text(text)
    assert checks.request_of(arguments.parser().parse_args(["doctor", *words])).gpus == expected


def test_without_them_the_timers_options_are_as_before():
    assert "rail" not in options(SharedSettings())


@pytest.mark.parametrize("wrong", [{"rails": ["mlx5_0 $(id)"]}, {"expected_rails": -1}])
def test_a_wrong_value_is_refused(wrong):
    with pytest.raises(GpufleetError, match=f"gpufleet_{next(iter(wrong))}"):
        catalogue.check_request(sites_request(SharedSettings(**wrong), []))


def test_a_vendors_report_has_the_ports_where_there_are_any(machine):
    assert "rdma.json" not in sources.by_name(has_answered=True)
    machine.has(changed(h100(), [1], counters={"symbol_error": 9}))
    port = json.loads(sources.by_name(has_answered=True)["rdma.json"][1]().text)["ports"][1]
    assert (port["rail"], port["firmware"], port["counters"]["symbol_error"]) == (1, "28.41.1000", "9")
