import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._gpu_config import mig_rules, tuning_rules
from ansible_collections.gpufleet.core.plugins.plugin_utils import _gpu_choice

GPUS = [
    {"index": n, "uuid": f"GPU-{n}", "model": "H100", "device_id": "2330", "mig": {}, "responding": True}
    for n in (0, 1)
]
ON = {"devices": "all", "mig-enabled": True}


def wanted(gpus, entries):
    return mig_rules.wanted(gpus, mig_rules.parse(entries))


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ({**ON, "mig-devices": {"4g.40gb": 2}}, "needs 8 slices"),
        ({**ON, "mig-devices": {"1c.3g.40gb": 1}}, "no profile of a whole"),
        ({**ON, "mig_devices": {}}, "takes only"),
        ({**ON, "devices": None}, "needs devices"),
        ("a", "needs devices"),
        ({**ON, "devices": [2]}, "no GPU 2"),
    ],
)
def test_a_wrong_layout(entry, complaint):
    with pytest.raises(GpufleetError, match=complaint):
        wanted(GPUS, [entry])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_mig_parted_with_filters(tmp_path, encoding):
    entries = ["{device-filter: [0x233010DE], devices: [1], mig-enabled: true, mig-devices: {7G.80gb: 1}}"]
    entries += ['{device-filter: "0x20B010DE", devices: [5], mig-enabled: false}']
    (path := tmp_path / "a.yml").write_text(f"version: v1\r\nmig-configs:\r\n  a: [{','.join(entries)}]\r\n", encoding)
    assert wanted(GPUS, _gpu_choice.layout_in(str(path), "a")) == {1: ["7g.80gb"]}
    with pytest.raises(GpufleetError, match="Name one of: a"):
        _gpu_choice.layout_in(str(path), "b")


def test_all_means_those_with_mig():
    gpus = [*GPUS, {**GPUS[0], "index": 2, "uuid": "GPU-2", "mig": None}]
    assert [*wanted(gpus, [{**ON, "mig-devices": {"1g.10gb": 7}}])] == [0, 1]
    with pytest.raises(GpufleetError, match="has no MIG"):
        wanted(gpus, [{**ON, "devices": [2]}])


def test_a_filter_with_a_subsystem():
    gpus = [{**gpu, "subsystem_id": one, "subsystem_vendor": "10de"} for gpu, one in zip(GPUS, ("16c1", "16c0"))]
    assert [*wanted(gpus, [{**ON, "device-filter": "0x233010DE:0x16C110DE"}])] == [0]
    with pytest.raises(GpufleetError, match="device-filter 'H100'"):
        wanted(gpus, [{**ON, "device-filter": "H100"}])


def test_a_query_that_selects_nothing_sets_nothing():
    for query, uuids in (("index == `1`", ["GPU-1"]), ("index == `9`", [])):
        chosen = tuning_rules.chosen(GPUS, _gpu_choice.resolved({"query": query}, GPUS)["gpus"])
        assert [gpu["uuid"] for gpu in chosen] == uuids


def test_a_clock_that_the_gpu_lacks_names_its_neighbours():
    gpu = {**GPUS[0], "memory_clock": 5, "graphics_clock": 30, "clocks": {"5": [10, 20, 30, 40]}, "ecc": None}
    with pytest.raises(GpufleetError, match=r"The nearest that it takes are \[10, 20, 30\]"):
        tuning_rules.changes(gpu, {"graphics_clock": 19})
    with pytest.raises(GpufleetError, match="does not support ecc"):
        tuning_rules.changes(gpu, {"ecc": False})
