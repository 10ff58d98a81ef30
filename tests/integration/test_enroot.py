"""The role enroot with Slurm, on a site's own Enroot, with dnf and in an image. The tests build on each other."""

import json
import shlex

import pytest

from tests import imaging
from tests.lab import apptainer, enroot, images, rdma, slurm
from tests.lab.client import running
from tests.lab.packages import MACHINE
from tests.lab.slurm import inventory, wait_for
from tests.playing import play, site, tasks

STORAGE = "/var/lib/containers/enroot"  # the lab's root is an overlay, on which the real Enroot cannot import
OWN = f"{STORAGE}/uid-2001"
ODD = """$(touch /tmp/ran) `touch /tmp/ran` it's "so" \\n * ; é\nsecond line"""
LOGIN = {"username": "$oauthtoken", "password": apptainer.PASSWORD}
OF_THE_LAB = {**slurm.OF_THE_LAB, "slurm_gpu_compute_modes": [], "gpufleet_health": False}
SITES_CONFIG = "# the site's\nENROOT_DATA_PATH /tmp/data-$(id -u)\nENROOT_MOUNT_HOME y\n"


@pytest.fixture(scope="module")
def lab():
    with running("enroot", gpu="l4+cluster+slurm", old="none+ubuntu2404", el="none+rocky9") as lab:
        lab.files = enroot.offer(lab, with_rpms=True)
        for name in ("gpu", "old", "el"):
            lab[name].sh("groupadd pullers; useradd -m -u 2001 -G pullers ada; useradd -m -u 2002 bob")
        yield lab


def user(node, script, name="ada"):
    """Without a session, which would leave processes of the user's."""
    return node.sh(f"cd /home/{name}; runuser -u {name} -- env HOME=/home/{name} bash -ec {shlex.quote(script)}")


def role(lab, host, *arguments, **variables):
    steps = [{"import_role": {"name": "gpufleet.core.enroot"}}]
    return tasks(lab.inventory, host, steps, *arguments, variables={**lab.files, **variables})


@pytest.fixture(scope="module")
def gpu(lab, tmp_path_factory):
    node = lab["gpu"]
    node.install("busybox")
    apptainer.start_registry(node)
    variables = {**OF_THE_LAB, **lab.files, "gpufleet_enroot": True, "enroot_storage": STORAGE}
    variables |= {"enroot_logins": {"localhost:5001": LOGIN}, "enroot_login_group": "pullers"}
    variables |= {"enroot_settings": {"NVIDIA_NOTE": ODD, "ENROOT_NOTE": ODD}, "enroot_cache_days": 0}
    variables |= {"image_registry_name": "gpu", "image_registry_port": 5010, "image_registry_push_port": 5011}
    folder = tmp_path_factory.mktemp("enroot")
    (folder / "registry.json").write_text(json.dumps({"image_registries": {"hosts": {"gpu": None}}}))
    lab.groups = (*inventory(folder, "gpu", ["gpu"], **variables), "-i", folder / "registry.json", "--limit", "gpu")
    lab.played = site(lab, *lab.groups, "-vvv", "--diff").ok()
    # The real Enroot finds no image in OCI's format there, so they are converted as the role advises.
    push, image = "/etc/gpufleet/registry/push", "docker://127.0.0.1:5011/probe"
    node.sh(f"skopeo copy --dest-cert-dir {push} tarball:/srv/layer.tgz {image}:oci")
    node.sh(f"skopeo copy --format v2s2 --src-cert-dir {push} --dest-cert-dir {push} {image}:oci {image}")
    node.sh("skopeo copy --format v2s2 --dest-tls-verify=false tarball:/srv/layer.tgz docker://localhost:5000/probe")
    return node


def test_a_second_run_changes_nothing_and_no_log_has_the_password(lab, gpu):
    assert not [line for line in lab.played.listed("pending") if "nroot" in line]
    assert apptainer.PASSWORD not in lab.played.output + gpu.sh("journalctl; cat /var/lib/gpufleet/*.json")
    steps = [{"import_role": {"name": "gpufleet.core.enroot"}}]
    assert not tasks(lab.inventory, "gpu", steps, *lab.groups).ok().changed


def test_outside_a_job_a_user_runs_an_image_of_the_clusters_registry(gpu):
    user(gpu, "enroot import -o probe.sqsh docker://gpu:5010#probe; enroot create -n kept probe.sqsh")
    assert user(gpu, "echo mine >note; enroot start -m /home/ada:/work kept cat /work/note") == "mine"
    assert gpu.sh(f"stat -c '%U %a' {OWN}; ls {OWN}/data").split() == ["ada", "700", "kept"]
    assert gpu.sh(f"ls {OWN}/cache")


def test_gpus_reach_a_container(gpu):
    assert user(gpu, "enroot start -e NVIDIA_VISIBLE_DEVICES=all kept nvidia-smi -L") == gpu.sh("nvidia-smi -L")


def test_the_sites_text_stays_text(gpu):
    assert f"ENROOT_NOTE={ODD}\n" in user(gpu, "enroot info")
    assert gpu.sh("ls /tmp/ran || true") == ""


def test_only_the_group_pulls_with_the_login(gpu):
    pull = "ENROOT_ALLOW_HTTP=y enroot import -o closed.sqsh docker://localhost:5001#probe 2>&1"
    user(gpu, pull)
    refusal = user(gpu, f"{pull} || true; cat /etc/enroot/gpufleet-logins/.credentials 2>&1 || true", "bob")
    assert ("401" in refusal, "Permission denied" in refusal) == (True, True)


def start_job(gpu, name):
    script = (
        f"enroot create -n pyxis_$SLURM_JOB_ID.0 probe.sqsh; cd {OWN}/tmp; mkdir -p {name}/shut; touch {name}/shut/f; "
        f"chmod 0 {name}/shut; ln -s /home/ada {name}/home; touch ~/{name}.ready; sleep 999"
    )
    job = user(gpu, shlex.join(["sbatch", "--parsable", "--mem=1", "--wrap", script]))
    wait_for(gpu, f"test -e /home/ada/{name}.ready")
    return job


def end_jobs(gpu, *jobs):
    gpu.sh(f"scancel {' '.join(jobs)}")
    for job in jobs:
        wait_for(gpu, f"! squeue -h -o %i | grep -qx {job}")


def test_an_epilog_spares_the_users_other_jobs_and_the_last_one_cleans(gpu):
    first, second, third = (start_job(gpu, name) for name in "abc")
    end_jobs(gpu, first)
    assert (
        gpu.sh(f"cd {OWN}; echo data/* tmp/*")
        == f"data/kept data/pyxis_{second}.0 data/pyxis_{third}.0 tmp/a tmp/b tmp/c"
    )
    end_jobs(gpu, second, third)
    left = gpu.sh(f"cd {OWN}; find . -mindepth 1 -maxdepth 2 | sort").split()
    assert left == ["./cache", "./data", "./data/kept", "./runtime", "./tmp"], gpu.sh("journalctl -t gpufleet -n 9")
    assert gpu.sh("cat /home/ada/note; sinfo -h -R") == "mine"


def test_a_name_that_another_user_has_taken_is_not_used_and_the_prolog_frees_it(gpu):
    gpu.sh(f"rm -rf {STORAGE}/uid-2002; install -d -o ada -m 777 {STORAGE}/uid-2002")
    assert "ENROOT_CACHE_PATH=/home/bob/.cache/enroot" in user(gpu, "XDG_RUNTIME_DIR=$HOME enroot info", "bob")
    assert f"ENROOT_CACHE_PATH={STORAGE}/uid-2002/cache" in user(gpu, "srun --mem=1 enroot info", "bob")


def test_a_failure_of_the_hooks_fails_no_job_and_drains_no_node(gpu):
    gpu.sh(f"chmod 755 {STORAGE}")
    assert user(gpu, "srun --mem=1 echo ran", "bob") == "ran"
    wait_for(gpu, "journalctl -t gpufleet | grep -q 'directories were not all cleaned'", 15)
    assert gpu.sh(f"chmod 1777 {STORAGE}; sinfo -h -R") == ""


def test_the_hooks_for_slurm_give_pytorch_its_rank(gpu):
    shown = user(
        gpu, "srun --mem=1 -n2 enroot start -e PYTORCH_VERSION=2 kept sh -c 'echo $RANK/$WORLD_SIZE:$SLURM_PROCID'"
    )
    assert sorted(shown.split()) == ["0/2:0", "1/2:1"]


def test_with_the_fabric_a_container_starts_without_rdma_and_gets_it_where_there_is(lab, gpu):
    steps = [{"import_role": {"name": "gpufleet.core.enroot"}}]
    tasks(lab.inventory, "gpu", steps, *lab.groups, variables={"gpufleet_fabric": True}).ok()
    look = "enroot start kept sh -c 'cat /etc/nccl.conf; ls /dev/infiniband; true' 2>/dev/null"
    assert user(gpu, look) == ""
    rdma.add_rails(gpu)
    gpu.sh("echo NCCL_DEBUG=WARN >/etc/nccl.conf; touch /dev/log")
    for restricted in "ny":
        assert {"NCCL_DEBUG=WARN", "uverbs0"} <= set(user(gpu, f"ENROOT_RESTRICT_DEV={restricted} {look}").split())


def test_remove_takes_ours_off_and_leaves_users_containers(lab, gpu):
    play(lab.inventory, "playbooks/remove.yml", *lab.groups).ok()
    left = gpu.sh("find /etc/enroot /etc/tmpfiles.d /etc/gpufleet -name registry -prune -o ! -type d -print").split()
    assert [path for path in left if "gpufleet" in path or "slurm" in path] == []
    assert gpu.sh(f"ls {OWN}/data") == "kept"


@pytest.fixture(scope="module")
def old(lab):
    """A site's own, of an older release, from its own repository, with a container that runs."""
    node = lab["old"]
    node.write("/etc/apt/sources.list.d/site.list", "deb [trusted=yes] http://mirror.lab/enroot /\n")
    node.install(f"enroot={enroot.OLDER}-1")
    node.write("/etc/enroot/enroot.conf", SITES_CONFIG)
    enroot.make_image(node, "/srv/probe.sqsh", variables=())
    user(node, "XDG_RUNTIME_DIR=/tmp enroot create -n theirs /srv/probe.sqsh")
    node.sh(
        "rm /etc/apparmor.d/enroot; systemd-run -u work --uid=ada -E XDG_RUNTIME_DIR=/tmp enroot start theirs sleep 999"
    )
    wait_for(node, "grep -qF ' /.lock ' /proc/$(systemctl show -p MainPID --value work)/mountinfo")
    return node


def test_a_sites_enroot_is_adopted_and_not_changed_under_its_container(lab, old):
    asked = {
        "enroot_version": enroot.VERSION,
        "enroot_settings": {"ENROOT_MOUNT_HOME": False},
        "enroot_storage": STORAGE,
    }
    pending = " ".join(role(lab, "old", **asked).ok().listed("pending"))
    assert "enroot_version 4.1.2 in place of 4.0.1, since Enroot is in use" in pending
    assert "moving Enroot's directories" in pending
    assert "/etc/enroot/enroot.conf, line 3 sets ENROOT_MOUNT_HOME" in pending
    assert old.read("/etc/enroot/enroot.conf") == SITES_CONFIG
    assert old.sh("systemctl is-active work; ls /etc/enroot/enroot.conf.d").split() == ["active", "README"]
    assert '"/usr/bin/enroot-nsenter"' in old.read("/etc/apparmor.d/gpufleet-enroot")


def test_once_it_is_idle_the_sites_repository_brings_the_version(lab, old):
    old.sh("systemctl stop work")
    role(lab, "old", enroot_version=enroot.VERSION, enroot_mirror="", enroot_checksums={}).ok()
    assert user(old, "export XDG_RUNTIME_DIR=/tmp; enroot version; enroot list").split() == [enroot.VERSION, "theirs"]
    assert old.sh("ls /etc/apparmor.d | grep enroot") == "enroot"  # the package's own is back


def test_with_dnf_a_wrong_file_is_refused_and_a_preview_foretells_the_run(lab):
    node = lab["el"]
    node.write("/etc/yum.repos.d/site.repo", "[site]\nbaseurl=http://mirror.lab/enroot/rpm-dependencies\ngpgcheck=0\n")
    wrong = dict.fromkeys(lab.files["enroot_checksums"], "0" * 64)
    assert "so nothing was installed" in role(lab, "el", enroot_checksums=wrong).failure
    assert node.sh("ls /etc/enroot /usr/bin/enroot 2>/dev/null || true") == ""
    before = node.fingerprint()
    preview = role(lab, "el", "--check").ok()
    assert node.fingerprint() == before
    assert role(lab, "el").ok().listed("actions") == preview.listed("actions")
    assert "ENROOT_DATA_PATH=/var/lib/gpufleet-enroot/uid-2001/data" in user(node, "rpm -q enroot+caps; enroot info")


def test_needs_names_the_files_and_an_image_gets_enroot_but_no_login(lab):
    root = images.fresh(lab.name, "enroot", is_captured=True)
    asked = {**lab.files, "gpufleet_enroot": True, "enroot_ngc_api_key": apptainer.PASSWORD, "enroot_login_group": "x"}
    imaging.build(lab, root, gpu="l4", gpu_runtime_install_docker=False, **asked).ok()
    assert imaging.inside(root, "sh", "-c", f"grep -rl {apptainer.PASSWORD} /etc /var/lib/gpufleet; true") == ""
    assert (
        imaging.inside(root, "sh", "-c", "stat -c %a /var/lib/gpufleet-enroot; ls /var/lib/gpufleet-enroot") == "1777"
    )
    assert "50-slurm-pmi.sh" in imaging.inside(root, "ls", "/etc/enroot/hooks.d")
    listing = {"__gpufleet_lists_needs": True, "enroot_version": enroot.OLDER}
    listing["enroot_checksums"] = {"enroot.rpm": "THE 64 DIGITS"}  # which can be known only once the files are
    (needs,) = role(lab, "el", **listing).ok().listed("needs")
    assert f"http://mirror.lab/enroot/enroot+caps-{enroot.OLDER}-1.el8.{MACHINE}.rpm" in needs["packages"]
