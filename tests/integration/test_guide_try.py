"""The page for trying the collection, and the README's sample of a run, from a fresh clone. It takes the lab `demo`."""

import pytest

from tests import guides, packaging
from tests.lab.cache import CACHE
from tests.lab.client import CHECKOUT, Lab

PAGE = guides.Page("try.md")
STATUSES = (0, 1, 2, 0, 0)  # the doctor and its playbook fail on the broken node


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return packaging.clone(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def outputs(checkout):
    assert len(PAGE.commands) == len(STATUSES)
    steps = [f"set -e\n{step}".replace("/var/cache/gpufleet-lab", str(CACHE)) for step in PAGE.commands]
    Lab("demo").down()
    try:
        said = [guides.follow(step, checkout, status) for step, status in zip(steps, STATUSES)]
        assert not Lab("demo").inventory.exists(), "the last step has left the lab"
        return said
    finally:
        Lab("demo").down()


@pytest.mark.parametrize("step", range(len(PAGE.samples)))
def test_each_step_shows_what_the_page_says(outputs, step):
    guides.assert_shown(PAGE.samples[step], outputs[step])


def test_a_container_gets_all_gpus(outputs):
    assert outputs[0].count("NVIDIA H100 80GB HBM3 (UUID: GPU-") == 8


def test_the_readme_shows_this_run(outputs):
    (sample,) = guides.blocks((CHECKOUT / "README.md").read_text(), "text")
    guides.assert_shown(sample, outputs[0])


def test_the_fleets_page_has_what_the_readmes_picture_shows(outputs, checkout):
    page = (checkout / "gpufleet-report/doctor.html").read_text()
    assert [words for words in ("fabric.down", "not usable", "Nodes by check") if words not in page] == []
