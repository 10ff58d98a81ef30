import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._upgrade import successor_rules

UBUNTU = dict.fromkeys(("nvidia-dkms-580-open", "nvidia-utils-580", "nvidia-fabricmanager"), "580.1.1-1")
OFFERS = {
    "nvidia-dkms-580-open": ["580.3.1-1", "580.2.1-1"],
    "nvidia-utils-580": ["580.3.1-1", "580.2.1-1"],
    "nvidia-dkms-open": ["595.1.1-1"],
    "nvidia-fabricmanager": ["595.1.1-1", "580.2.1-1"],
}


@pytest.mark.parametrize(
    ("asked", "version", "names"),
    [
        ("latest", "580.2.1", [*UBUNTU]),
        ("595", "595.1.1", ["nvidia-dkms-open", "nvidia-fabricmanager"]),
        ("580.1.1", "580.1.1", []),
    ],
)
def test_the_version_is_one_that_fabric_manager_has_too(asked, version, names):
    reach, requests = successor_rules.successors(UBUNTU, "580.1.1", asked, lambda name: OFFERS.get(name, []))
    assert (reach[-1], sorted(requests)) == (version, sorted(names))
    with pytest.raises(GpufleetError, match=r"On offer: 580\.2\.1"):
        successor_rules.successors(UBUNTU, "580.1.1", "580.3.1", lambda name: OFFERS.get(name, []))
