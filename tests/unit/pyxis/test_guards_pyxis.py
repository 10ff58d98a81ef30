"""What keeps a wrong source, a move of Slurm, and a removal under jobs from happening."""

import hashlib
import io
import tarfile

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import commands
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._pyxis import build, pyxis_rules, reach, removal, stack
from ansible_collections.gpufleet.core.plugins.module_utils._pyxis.pyxis_rules import Source
from ansible_collections.gpufleet.core.plugins.module_utils._pyxis.stack_text import Line
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import client, daemons

from tests.lab import pyxis

STACK = stack.Stack("/etc/slurm/slurm.conf", "/etc/slurm/plugstack.conf", {}, [])
SOURCE = Source("http://mirror/p.tgz", "")


def tar_of(name, size=0):
    with io.BytesIO() as packed:
        with tarfile.open(fileobj=packed, mode="w:gz") as tar:
            member = tarfile.TarInfo(name)
            member.size = size
            tar.addfile(member, io.BytesIO(bytes(size)))
        return packed.getvalue()


def test_only_an_archive_with_the_checksum_is_taken(tmp_path):
    (path := tmp_path / "p.tgz").write_bytes(b"source")
    assert build.fetch(Source(path.as_uri(), hashlib.sha256(b"source").hexdigest())) == b"source"
    with pytest.raises(GpufleetError, match=r"has the checksum \w+, and not 00, so Pyxis was not built"):
        build.fetch(Source(path.as_uri(), "00"))


def test_the_source_is_found_in_its_archive(tmp_path):
    assert build.unpack(SOURCE, pyxis.archive(), str(tmp_path)) == f"{tmp_path}/pyxis-0.24.0"


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (lambda: b"<html>Sign in</html>", "is no tar archive"),
        (lambda: pyxis.archive()[:2000], "is no tar archive"),
        (lambda: tar_of("../Makefile"), "outside its own folder"),
        (lambda: tar_of("Makefile", 33 << 20), "too large"),
        (lambda: tar_of("README"), "has no Makefile"),
    ],
)
def test_another_file_is_refused(tmp_path, archive, message):
    with pytest.raises(GpufleetError, match=message):
        build.unpack(SOURCE, archive(), f"{tmp_path}/source")
    assert not (tmp_path / "Makefile").exists()


@pytest.mark.parametrize(
    ("change", "harm"),
    [
        (("libslurm-dev", "2"), None),
        (("libslurm42", "2"), None),
        (("libc6", "2"), None),
        (("slurmd", "1"), None),
        (("slurmd", "2"), "move slurmd from 1 to 2"),
        (("libslurm41", "2"), "move libslurm41 from 1 to 2"),
        (("slurm-libs", "2"), "install slurm-libs, a part of another Slurm"),
    ],
)
def test_the_headers_neither_move_nor_bring_a_slurm(change, harm):
    installed = dict.fromkeys(("slurmd", "libslurm-dev", "libslurm41", "libc6"), "1")
    assert pyxis_rules.harm_to_slurm([change], installed, ["libslurm-dev"]) == harm


@pytest.mark.parametrize(
    ("has_daemon", "answers", "queue", "has_steps", "reason"),
    [
        (True, True, [], False, ""),
        (True, True, ["7"], False, "the queue has jobs"),
        (False, True, ["7"], False, "the queue has jobs"),
        (True, False, None, False, "is not known"),
        (False, False, None, True, "jobs run here"),
        (False, False, None, False, ""),
    ],
)
def test_it_stays_while_a_job_may_need_it(monkeypatch, has_daemon, answers, queue, has_steps, reason):
    def jobs(config):
        if queue is None:
            raise GpufleetError("no answer")
        return queue

    monkeypatch.setattr(daemons, "is_any_running", lambda: has_daemon)
    monkeypatch.setattr(daemons, "has_jobs", lambda: has_steps)
    monkeypatch.setattr(client, "answers", lambda config: answers)
    monkeypatch.setattr(client, "job_constraints", jobs)
    found = removal.obstacle(STACK)
    assert reason in found if reason else found is None


@pytest.fixture
def sbatch(monkeypatch):
    def says(text):
        monkeypatch.setattr(daemons, "program", lambda name: name)
        monkeypatch.setattr(commands, "run", lambda *words, **more: commands.Result(int(bool(text)), "", text))

    return says


@pytest.mark.parametrize(
    ("said", "fault"),
    [
        ("sbatch: error: spank: /p.so: Incompatible plugin version", "stale"),
        ("sbatch: error: spank: /p.so: Plugin file not found", "missing"),
        ("dlopen(/p.so): /p.so: cannot open shared object file\nerror: spank: /p.so: Dlopen failed", "missing"),
        ("dlopen(/p.so): libx.so: cannot open shared object file\nerror: spank: /p.so: Dlopen failed", "broken"),
    ],
)
def test_a_sites_line_comes_back_only_if_its_plugin_loads(sbatch, said, fault):
    lines = [Line("/etc/slurm/plugstack.conf", 3, "required", "/p.so")]
    sbatch("")
    assert removal.why_not_back(STACK, lines) is None
    sbatch(said)
    assert f"line 3 is {fault}" in removal.why_not_back(STACK, lines)


def test_a_command_that_fails_for_another_cause_tells_nothing(sbatch):
    sbatch("sbatch: fatal: failed to initialize auth plugin")
    with pytest.raises(GpufleetError, match="loads is not known"):
        stack.fault_of(STACK, "/p.so", [])


def test_a_carriage_return_is_named(sbatch):
    sbatch("sbatch: error: spank: /p.so\r: Plugin file not found")
    assert "carriage return" in stack.fault_of(STACK, "/p.so\r", []).said[0]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "answers", lambda config: False)
    (tmp_path / "slurm.conf").write_text("NodeName=g[1-2]\nNodeName=n[3-4] NodeHostname=G3.site,g4\n")
    return STACK._replace(config=str(tmp_path / "slurm.conf"))


@pytest.mark.parametrize("allows_some", [False, True])
def test_it_is_turned_on_only_for_all_nodes_or_on_request(cluster, allows_some):
    run = Run()
    assert reach.may_turn_on(run, cluster, ["g1", "g2.site", "g3", "g4"], allows_some=allows_some)
    assert (run.pending, run.warnings) == ([], [])
    assert reach.may_turn_on(run, cluster, ["g1", "g4"], allows_some=allows_some) == allows_some
    (said,), other = (run.warnings, run.pending) if allows_some else (run.pending, run.warnings)
    assert ("g2,n3" in said, other) == (True, [])


def test_a_dynamic_node_counts_too(cluster, monkeypatch):
    running = {"g1": {"NodeHostName": "g1"}, "joined": {"NodeHostName": "d1.site"}}
    monkeypatch.setattr(client, "answers", lambda config: True)
    monkeypatch.setattr(client, "nodes", lambda config: running)
    served = ["g1", "g2", "g3", "g4"]
    assert not reach.may_turn_on(run := Run(), cluster, served, allows_some=False)
    assert run.pending[0].startswith("turning Pyxis on, since joined would run")
    assert reach.may_turn_on(Run(), cluster, [*served, "d1"], allows_some=False)


def test_it_waits_for_an_answer_where_there_may_be_dynamic_nodes(cluster, tmp_path):
    (tmp_path / "slurm.conf").write_text("MaxNodeCount=9\nNodeName=g1\n")
    assert not reach.may_turn_on(run := Run(), cluster, ["g1"], allows_some=False)
    assert "Slurm's controller does not answer" in run.pending[0]
    assert reach.may_turn_on(Run(), cluster, ["g1"], allows_some=True)


@pytest.mark.parametrize("target", [stack.stack_text.PLUGIN, "/opt/spank_pyxis.so"])
def test_a_cluster_that_has_it_on_is_served_in_parts(cluster, target):
    listed = cluster._replace(lines=[Line(STACK.path, 1, "optional", target)])
    assert reach.may_turn_on(Run(), listed, ["g1"], allows_some=False)
