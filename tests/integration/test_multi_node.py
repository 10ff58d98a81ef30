"""The page on training across nodes: from bare nodes to the shipped examples, in containers on two of them."""

import re
import shlex

import pytest

from tests import conda, fabrics, guides, packaging, readers
from tests.lab import apptainer, enroot, ibsim, mpi, pyxis, rdma
from tests.lab.client import running
from tests.lab.slurm import OF_THE_LAB, as_user
from tests.playing import play

NODES = ("gpu01", "gpu02")
ROOT, WORK = "/srv/shared/root", "/shared"
IMAGES = {"pyxis": f"{WORK}/ours.sqsh", "apptainer": ROOT}
PAGE = guides.Page("multi-node.md")
TAKE_INVENTORY, PROVISION, LIST_GPUS, COPY_JOBS, ALL_REDUCE, TRAIN = PAGE.commands
SUMMARY, GPU_LINE, SUBMITTED = PAGE.samples
NGCS_IMAGE = "nvcr.io#nvidia/pytorch:25.06-py3"  # the lab reaches no registry, so a file takes its place


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if not conda.is_available():
        pytest.skip("Apptainer comes from conda-forge, and micromamba is missing")
    with running("multinode", head="none+cluster", **dict.fromkeys(NODES, "hgx-h100+cluster+slurm")) as lab:
        fabric = fabrics.rail_optimised(list(NODES), per_leaf=2)
        for name in NODES:
            rdma.add_rails(lab[name], [fabric.guid(name, rail) for rail in range(8)])
        ibsim.start(lab["gpu01"], fabric)
        lab["head"].sh("install -d -o admin /srv/shared/work")
        for name in ("head", *NODES):
            lab[name].sh(f"mount --mkdir --bind /srv/shared/work {WORK}")
        lab.checkout = packaging.clone(tmp_path_factory.mktemp("checkout"))
        mirrors = {**enroot.offer(lab), **pyxis.offer(lab["head"]), **apptainer.offer(lab)}
        readers.settle_in(lab, lab.checkout, **OF_THE_LAB, **mirrors, gpufleet_apptainer=True)
        guides.follow(TAKE_INVENTORY, lab.checkout)
        preview, run = PROVISION.splitlines()
        lab.bare = lab["gpu02"].fingerprint()
        lab.preview = readers.type_in(preview, lab.checkout).ok()
        lab.previewed = lab["gpu02"].fingerprint()
        lab.played = readers.type_in(run, lab.checkout).ok()
        mpi.make_root(lab["head"], ROOT)
        lab["head"].sh(f"ln {ROOT}/bin/sum-ranks {ROOT}/bin/all_reduce_perf_mpi")
        lab["head"].sh(f"tar -C {ROOT} -cf {IMAGES['pyxis']} .")  # the stand-in for Enroot takes that for squashfs
        guides.follow(COPY_JOBS, lab.checkout)
        lab["head"].write(f"{WORK}/train.py", "the training\n")
        yield lab


def site(lab, *arguments, **variables):
    return play("hosts.yml", "site.yml", *arguments, variables=variables, cwd=lab.checkout)


def run_job(lab, commands):
    """They begin in the shared folder, and end with sbatch. Gives the job's number and its output."""
    said = as_user(lab["head"], f"set -e; export SBATCH_TIMELIMIT=2; cd {WORK}; {commands}")
    guides.assert_shown(SUBMITTED, said)
    job = said.split()[-1]
    lab["head"].sh(f"while squeue -h -o %i | grep -qx {job}; do sleep 0.3; done")
    output = lab["head"].read(f"{WORK}/slurm-{job}.out")
    assert "JobState=COMPLETED" in lab["head"].sh(f"scontrol show job {job}"), output
    return job, output


def test_the_summary_is_as_the_page_shows(lab):
    guides.assert_shown(SUMMARY, lab.played.output)


def test_the_preview_changed_nothing_and_named_every_role(lab):
    assert lab.previewed == lab.bare
    actions = " ".join(lab.preview.of("gpu02").listed("actions")).lower()
    assert [word for word in ("rdma-core", "nccl.conf", "enroot", "pyxis") if word not in actions] == []


def test_a_new_node_takes_jobs_only_once_it_has_pyxis(lab):
    actions = "\n".join(lab.played.of("gpu02").listed("actions"))
    assert 0 < actions.rindex("plugstack.conf") < actions.index("resume ")


def test_one_run_leaves_nothing_to_do(lab):
    again = site(lab).ok()
    assert (again.listed("actions"), again.changed, lab["head"].sh("sinfo -h -R")) == ([], False, "")
    # Root cannot lift that limit where the lab's host is itself a container.
    assert [line for line in again.listed("pending") if "not even root may have" not in line] == []
    assert "No error was found on 8 GPUs and 8 rails" in lab["gpu02"].sh("gpufleet doctor")
    assert re.search(r"Level=0 .*Nodes=gpu\[01-02\]", lab["head"].sh("scontrol show topology"))


def test_the_pages_srun_lists_16_gpus(lab):
    lines = as_user(lab["head"], LIST_GPUS.replace(NGCS_IMAGE, IMAGES["pyxis"]))
    guides.assert_shown(GPU_LINE, lines)
    assert len(set(re.findall(r"GPU-\S+", lines))) == len(lines.splitlines()) == 16


def test_a_container_on_each_node_has_the_rails(lab):
    script = "ls /dev/infiniband /in-image; cat /etc/nccl.conf"
    output = as_user(lab["head"], f"srun -N2 --gpus-per-node=8 --container-image={IMAGES['pyxis']} sh -c '{script}'")
    rails = "NCCL_IB_HCA==" + ",".join(f"mlx5_{rail}:1" for rail in range(8))
    assert [output.splitlines().count(line) for line in ("/in-image", "uverbs7", rails)] == [2, 2, 2]


@pytest.mark.parametrize("runtime", IMAGES)
@pytest.mark.parametrize(("workload", "interface"), [("", ""), ("sum-ranks-pmi2", "pmi2")])
def test_the_all_reduce_example_runs_an_mpi_job_on_both_nodes(lab, runtime, workload, interface):
    commands = f"{ALL_REDUCE.strip().replace('pyxis', runtime)} {workload}"
    output = run_job(lab, f"export IMAGE={IMAGES[runtime]} MPI={interface}; {commands}")[1]
    expected = [f"rank {rank} of 16 on {NODES[rank // 8]} contained: 120" for rank in range(16)]
    assert sorted(re.findall(r"^rank.*", output, re.M)) == sorted(expected)


@pytest.mark.parametrize("runtime", IMAGES)
def test_the_torchrun_example_gives_each_node_its_rank_and_the_users_words(lab, runtime):
    command = TRAIN.strip().replace("pyxis", runtime).replace(IMAGES["pyxis"], IMAGES[runtime])
    job, output = run_job(lab, f"{command} {shlex.quote('a $b; c')}")
    meeting = f"[--master-addr={lab['gpu01'].address}][--master-port={20000 + int(job)}]"
    rest = f"[--nnodes=2][--nproc-per-node=gpu]{meeting}[train.py][--epochs][3][a $b; c][the training]"
    assert sorted(re.findall(r"^\[.*", output, re.M)) == [f"[{WORK}][--node-rank={rank}]{rest}" for rank in (0, 1)]


def test_a_prune_takes_pyxis_and_enroots_files_away_once_they_are_not_asked_for(lab):
    ours = "find /etc /usr/local/lib ! -type d | grep -E 'gpufleet.(enroot|pyxis)|enroot/.*(gpufleet|50-slurm)' || true"
    assert len(lab["gpu02"].sh(ours).split()) > 5
    pruned = site(lab, "--tags", "pyxis,enroot", gpufleet_pyxis=False, gpufleet_prune=True).ok()
    assert (pruned.listed("pending"), lab["gpu02"].sh(ours)) == ([], "")
    assert as_user(lab["head"], "srun -N2 echo plain").split() == ["plain", "plain"]
