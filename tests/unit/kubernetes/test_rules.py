import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._kubernetes import kubernetes_rules
from ansible_collections.gpufleet.core.plugins.module_utils._kubernetes.settings import KubernetesSettings


def test_only_swap_that_starts_at_boot_is_commented_out():
    kept = "/swap /swap ext4 swap\n# a none swap sw\nb none swap pri=1,noauto 0 0\n"
    assert (
        kubernetes_rules.without_swap(f"{kept} UUID=1\tnone\tswap\r\nc swap swap")
        == f"{kept}#  UUID=1\tnone\tswap\r\n# c swap swap"
    )


@pytest.mark.parametrize(
    ("strategy", "count", "offered"),
    [
        ("none", 2, {"nvidia.com/gpu": 4}),
        ("single", 1, {"nvidia.com/gpu": 6}),
        ("mixed", 2, {"nvidia.com/mig-2g.20gb": 3, "nvidia.com/gpu": 2}),
    ],
)
def test_what_the_plugin_offers(strategy, count, offered):
    gpus = [{"mig": {"enabled": True, "instances": [{"profile": "2g.20gb"}] * 3}}, {"mig": None}]
    assert kubernetes_rules.resources(gpus[:count], KubernetesSettings(mig_strategy=strategy, time_slices=2)) == offered
    with pytest.raises(GpufleetError, match="Set kubernetes_gpu_mig_strategy to mixed"):
        kubernetes_rules.resources(gpus, KubernetesSettings(mig_strategy="single"))


def test_another_plugin_is_left_its_work():
    def daemon_set(name, image):
        pod = {"spec": {"containers": [{"image": image}]}}
        return {"metadata": {"name": name, "namespace": "n"}, "spec": {"template": pod}}

    theirs, image = (
        daemon_set("gpus", "head:5000/k8s-device-plugin:v1"),
        "rocm/k8s-device-plugin:1 nvidia/sriov-device-plugin:1",
    )
    assert kubernetes_rules.others_work([], [daemon_set("a", image), theirs]) == {"plugin": "the DaemonSet n/gpus"}
    assert list(kubernetes_rules.others_work([{"spec": {"toolkit": {"enabled": False}}}], [])) == ["plugin"]
