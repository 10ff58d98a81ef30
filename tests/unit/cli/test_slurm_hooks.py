import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._cli.main import main

from tests.editing import write


@pytest.mark.parametrize("hook", ["prolog", "epilog"])
@pytest.mark.parametrize("layout", ["{note}\n", "\ufeff{note}\r\n", "INCLUDE\tmore.conf\n"])
def test_an_images_hook_finds_the_sites_and_gives_its_status(tmp_path, monkeypatch, hook, layout):
    write(script := tmp_path / "own hook", "#!/bin/sh\nexit 7\n").chmod(0o755)
    write(tmp_path / "more.conf", note := f"# gpufleet's {hook.title()} also runs: {script}")
    monkeypatch.setenv("SLURM_CONF", str(write(tmp_path / "slurm.conf", layout.format(note=note))))
    assert main(["slurm", hook, "--find-site"]) == 7


@pytest.mark.parametrize(
    ("text", "status"),
    [("ClusterName=a\n", 0), ("# gpufleet's Prolog also runs: /usr/local/lib/gpufleet/prolog\n", 0), ("", 3)],
)
def test_a_hook_that_cannot_read_slurm_conf_fails(tmp_path, monkeypatch, text, status):
    monkeypatch.setenv("SLURM_CONF", str(write(tmp_path / "slurm.conf", text)))
    assert main(["slurm", "prolog", "--find-site"]) == status
