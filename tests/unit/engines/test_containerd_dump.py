from ansible_collections.gpufleet.core.plugins.module_utils._engines.cri import containerd_dump_rules


def test_a_dump_in_which_more_than_our_runtime_has_moved():
    def dump(**runtimes):
        return {"plugins": {"cri": {"containerd": {"runtimes": runtimes}}}}

    runc, nvidia = {"options": {"SystemdCgroup": True}}, {"runtime_type": "a"}
    assert containerd_dump_rules.moved(dump(runc=runc), dump(runc=runc, nvidia=nvidia)) == []
    assert [key[-1] for key in containerd_dump_rules.moved(dump(runc=runc), dump(nvidia=nvidia))] == ["SystemdCgroup"]
