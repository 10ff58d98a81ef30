"""A preview says that a new node is resumed only if the run would start its slurmd."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._health import admission
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf.document_text import Document
from ansible_collections.gpufleet.core.plugins.module_utils._system.settings import SharedSettings

MEMBER = SimpleNamespace(name="gpu3", settings=SimpleNamespace(resume_new_nodes=True))
RESUMED = (["resume gpu3, once the doctor finds it fit"], [])
DRAINED = ([], ["resuming the node, which stays drained, since its slurmd does not run. Start slurmd, and run again."])


@pytest.mark.parametrize(
    ("is_installed", "is_enabled", "check_mode", "outcome"),
    [
        (False, False, True, RESUMED),
        (True, True, True, RESUMED),
        (True, False, True, DRAINED),
        (True, False, False, DRAINED),
    ],
)
def test_with_no_slurmd_running(monkeypatch, is_installed, is_enabled, check_mode, outcome):
    unit = SimpleNamespace(state=lambda: SimpleNamespace(exists=is_installed))
    daemons = SimpleNamespace(NODE=unit, is_running=lambda _unit: False, nodes_config=lambda: "slurm.conf")
    for module in (admission, admission.reloading):
        monkeypatch.setattr(module, "daemons", daemons)
    monkeypatch.setattr(admission, "_lacks", lambda *_arguments: [])
    monkeypatch.setattr(admission.copies, "config_path", lambda _member: "slurm.conf")
    plan = SimpleNamespace(nodes={"gpu3": SimpleNamespace(name="gpu3", is_arriving=True, will_run=is_enabled)})
    run = Run(check_mode=check_mode)
    admission.admit(run, SharedSettings(), plan, MEMBER, [])
    assert (run.actions, run.pending) == outcome


def test_a_preview_misses_each_prolog_of_the_site_before_slurm_is_installed(monkeypatch, tmp_path):
    text = f"Prolog={tmp_path}/prolog.d/*.sh\nProlog=/usr/local/lib/gpufleet/prolog\n"
    main = Document("slurm.conf", {"slurm.conf": text}.get)
    monkeypatch.setattr(admission.copies, "planned", lambda *_arguments: main)
    monkeypatch.setattr(admission.daemons, "version", lambda: None)
    plan, node = SimpleNamespace(config_server=""), SimpleNamespace(release=(24, 11), unplaced_in="")
    lacks = admission._lacks(Run(check_mode=True), plan, node, "/etc/slurm/slurm.conf")
    assert [cause for cause, _remedy in lacks] == [f"it lacks the site's Prolog {tmp_path}/prolog.d/*.sh"]
