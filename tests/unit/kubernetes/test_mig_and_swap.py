import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._kubernetes import kubernetes_rules
from ansible_collections.gpufleet.core.plugins.module_utils._kubernetes import node as kubernetes_node
from ansible_collections.gpufleet.core.plugins.module_utils._kubernetes.settings import KubernetesSettings


def test_the_device_plugin_is_privileged_only_for_mig():
    settings = KubernetesSettings(mig_strategy="mixed")
    for has_mig in (False, True):
        members = [kubernetes_rules.Member("n", [{"mig": {"enabled": has_mig}}])]
        *_, daemon_set = kubernetes_rules.plugin(
            settings, has_class=True, has_mig=kubernetes_rules.serves_mig(members, [])
        )
        assert kubernetes_rules.serves_mig([], [daemon_set]) is has_mig


@pytest.mark.parametrize(("distributions", "edited"), [(["k3s"], []), ([], ["/etc/fstab"])])
def test_swap_stays_on_under_k3s(monkeypatch, distributions, edited):
    paths = []
    monkeypatch.setattr(kubernetes_node.rancher, "installed", lambda: distributions)
    monkeypatch.setattr(kubernetes_node.kubelet, "setting", lambda *_: None)
    monkeypatch.setattr(kubernetes_node, "edit_text", lambda _run, path, _edit: paths.append(path))
    kubernetes_node._turn_swap_off(Run(check_mode=True))
    assert paths == edited
