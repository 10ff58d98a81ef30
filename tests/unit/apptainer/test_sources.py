from dataclasses import replace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._apptainer import apptainer_rules
from ansible_collections.gpufleet.core.plugins.module_utils._apptainer.settings import ApptainerSettings
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._system import login_rules, platform_rules


def test_the_ngc_key_goes_to_ngc_alone():
    known = login_rules.Logins("k", {})
    sources = ("nvcr.io/nvidia/pytorch:1", "nvcr.io.example.org/a", "ubuntu", "nvcr.io:5000/a")
    images = [apptainer_rules.Image(f"docker://{source}", "/a") for source in sources]
    logins = [login_rules.for_registry(image.registry, known, "apptainer") for image in images]
    assert logins == [("$oauthtoken", "k"), None, None, None]


@pytest.mark.parametrize(
    ("system", "flavour", "ending"),
    [
        (("debian", "12"), "apptainer", "/v1.2.3/apptainer_1.2.3_amd64.deb"),
        (("debian", "13"), "apptainer", "/v1.2.3/apptainer_1.2.3-trixie+_amd64.deb"),
        (("ubuntu", "24.04"), "singularity-ce", "/v1.2.3/singularity-ce_1.2.3-noble_amd64.deb"),
        (("el", "9"), "apptainer", "/v1.2.3/apptainer-1.2.3-1.x86_64.rpm"),
    ],
)
def test_where_the_package_comes_from(system, flavour, ending):
    options = ApptainerSettings(flavour=flavour, version="1.2.3")
    assert (
        apptainer_rules.package_url(platform_rules.DISTRIBUTIONS[system], "x86_64", options).partition("/download")[2]
        == ending
    )
    with pytest.raises(GpufleetError, match="apptainer_package_sha256"):
        apptainer_rules.package_url(
            platform_rules.DISTRIBUTIONS[system], "x86_64", replace(options, package_url="http://a/b")
        )
