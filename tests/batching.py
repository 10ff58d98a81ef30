"""Making the clouds' documents, and acting on them as each platform documents that it does."""

import json
import shlex

from tests.playing import play

# How the stand-in NVML reaches the stand-in kernel, where no toolkit arranges that.
_LAB_ONLY = ["--volume=/run/lab/nvml:/run/lab/nvml"]


def batch(folder, *arguments, site=(), **options):
    variables = {
        **dict(site),
        **{f"cloud_batch_{name}": v for name, v in {**options, "directory": str(folder)}.items()},
    }
    return play("localhost,", "playbooks/batch.yml", "-c", "local", *arguments, variables=variables)


def google_task(node, folder, index=0):
    """The result of the last runnable that ran."""
    group = json.loads((folder / "job.json").read_text())["taskGroups"][0]
    variables = {"BATCH_NODE_COUNT": group["taskCount"], "BATCH_NODE_INDEX": index, "BATCH_JOB_UID": "job-1"}
    variables |= {"BATCH_MAIN_NODE_HOSTNAME": "first", **group["taskSpec"]["environment"]["variables"]}
    for runnable in group["taskSpec"]["runnables"]:
        if "script" in runnable:
            result = node.attempt("f=$(mktemp); cat >$f; chmod +x $f; exec $f", runnable["script"]["text"])
        elif container := runnable.get("container"):
            flags = [f"--volume={volume}" for volume in container.get("volumes", [])]
            flags += _LAB_ONLY * bool(flags) + shlex.split(container["options"])
            result = _docker_run(
                node, variables, ["--rm", *flags], container["imageUri"], container.get("commands", [])
            )
        if result.returncode:
            break
    return result


def azure_start_task(node, folder, file="pool.json"):
    """It is split into words, and no shell sees it."""
    pool = json.loads((folder / file).read_text())
    task = pool.get("properties", pool)["startTask"]
    assert task["userIdentity"]["autoUser"]["elevationLevel"].lower() == "admin"
    directory = node.sh("mktemp -d")
    for resource in task["resourceFiles"]:
        node.write(f"{directory}/{resource['blobPrefix']}", (folder / resource["blobPrefix"]).read_text())
    return node.attempt(shlex.join(["env", "-i", "-C", directory, "PATH=/usr/bin", *shlex.split(task["commandLine"])]))


def azure_task(node, folder):
    """Batch itself gives a GPU pool's containers their GPUs."""
    task = json.loads((folder / "task.json").read_text())
    settings, variables = task["containerSettings"], {one["name"]: one["value"] for one in task["environmentSettings"]}
    flags = ["--gpus=all", *shlex.split(settings["containerRunOptions"])]
    return _docker_run(node, variables, flags, settings["imageName"], shlex.split(task["commandLine"]))


def _docker_run(node, variables, flags, image, words):
    settings = [f"--env={name}={value}" for name, value in variables.items()]
    return node.attempt(shlex.join(["docker", "run", *settings, *flags, image, *words]))
