from ansible_collections.gpufleet.core.plugins.module_utils._system import kernel


def test_modinfo_is_asked_again_only_when_the_module_has_changed(tmp_path, monkeypatch):
    module, newer, calls = tmp_path / "nvidia.ko", tmp_path / "newer", tmp_path / "calls"
    script = f'#!/bin/sh\necho >>{calls}; v=$(cat {module}) && printf "filename: {module}\\nversion: $v\\n"\n'
    (tmp_path / "modinfo").write_text(script)
    (tmp_path / "modinfo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    module.write_text("570.1")
    newer.write_text("580.2")
    assert [kernel.nvidia_module("6.1-test").version for _ in range(3)] == ["570.1"] * 3
    assert calls.read_text() == "\n"
    newer.replace(module)
    assert kernel.nvidia_module("6.1-test").version == "580.2"
    module.unlink()
    assert kernel.nvidia_module("6.1-test") is None
