"""Reading nvidia-smi, and holding the facts against it."""

import json

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import ContentError
from ansible_collections.gpufleet.core.plugins.module_utils._doctor import hardware_check_rules, smi_text

XML = """\
<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
\t<driver_version>580.95.05</driver_version>
\t<cuda_version>13.0</cuda_version>
\t<gpu id="00000008:3B:00.0">
\t\t<product_name>NVIDIA A100-SXM4-40GB</product_name>
\t\t<persistence_mode>Disabled</persistence_mode>
\t\t<mig_mode><current_mig>Enabled</current_mig><pending_mig>Enabled</pending_mig></mig_mode>
\t\t<mig_devices><mig_device><fb_memory_usage><total>20096 MiB</total></fb_memory_usage></mig_device></mig_devices>
\t\t<uuid>GPU-secret</uuid>
\t\t<minor_number>0</minor_number>
\t\t<vbios_version>92.00.19.00.10</vbios_version>
\t\t<pci><pci_device_id>20B010DE</pci_device_id></pci>
\t\t<fb_memory_usage><total>40960 MiB</total></fb_memory_usage>
\t\t<compute_mode>Exclusive_Process</compute_mode>
\t</gpu>
</nvidia_smi_log>
"""
INSTANCE = {"uuid": "MIG-secret", "profile": "3g.20gb", "memory_mib": 20096, "gpu_instance": 1, "compute_instance": 0}
GPU = {"bus_id": "0008:3b:00.0", "device_id": "20b0", "subsystem_id": "134f", "numa_node": 0, "responding": True}
GPU |= {"index": 0, "model": "NVIDIA A100-SXM4-40GB", "uuid": "GPU-secret", "minor": 0, "memory_mib": 40960}
GPU |= {"compute_mode": "exclusive_process", "persistence_mode": False, "vbios_version": "92.00.19.00.10"}
GPU |= {"nvlinks": [], "mig": {"enabled": True, "pending": True, "instances": [INSTANCE]}, "serial": "secret"}
FACTS = {"driver": {"version": "580.95.05", "cuda_version": "13.0"}, "gpus": [GPU], "nvswitches": []}


def compared(text, facts=FACTS):
    return hardware_check_rules.compare(facts, smi_text.parse(text))


@pytest.mark.parametrize("text", [XML, "\ufeff" + XML, XML.replace("\n", "\r\n"), "WARNING: infoROM\n" + XML])
def test_agreement(text):
    assert compared(text) == (14, [], [])


def test_what_nvidia_smi_may_not_say_is_not_compared():
    assert compared(XML.replace("40960 MiB", "Insufficient Permissions")) == (13, [], ["memory_mib"])


def test_a_value_that_only_nvidia_smi_has_differs():
    (difference,) = compared(XML, {**FACTS, "gpus": [{**GPU, "minor": None}]}).differences
    assert difference == "0008:3b:00.0: minor is None in gpu_facts, and 0 in nvidia-smi"


def test_a_gpu_that_only_one_side_has():
    assert compared(XML.replace("3B:", "3C:")).differences == [
        "0008:3b:00.0 is known only to gpu_facts",
        "0008:3c:00.0 is known only to nvidia-smi",
    ]


@pytest.mark.parametrize("text", ["", XML[:300], XML.replace("40960", "much"), XML.replace("00000008:", "")[:-3]])
def test_other_output_is_refused(text):
    with pytest.raises(ContentError, match="not the XML"):
        smi_text.parse(text)


def test_a_profile_has_no_identifier_and_one_model():
    other = {**GPU, "bus_id": "0009:00:00.0", "device_id": "27b8", "mig": None}
    profile = hardware_check_rules.profile({**FACTS, "gpus": [GPU, other]}, None, [])
    assert "secret" not in json.dumps(profile)
    assert (profile["addresses"], len({gpu["uuid"] for gpu in profile["seen"]["gpus"]})) == (["0008:3b:00.0"], 2)
