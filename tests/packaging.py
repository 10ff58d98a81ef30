"""The collection as users get it."""

import os
import shutil
import subprocess

from tests.lab.client import CHECKOUT, TOOLS
from tests.playing import inherited_environment

RELEASE_TOOLS = CHECKOUT / ".venv/release/bin"


def run(*argv, cwd, **env):
    env = {**inherited_environment(), "PATH": f"{os.path.dirname(argv[0])}:{os.environ['PATH']}".lstrip(":"), **env}
    result = subprocess.run(argv, cwd=cwd, env=env, text=True, stdin=subprocess.DEVNULL, capture_output=True)
    assert result.returncode == 0, f"{argv}\n{result.stdout[-3000:]}{result.stderr[-3000:]}"
    return result.stdout


def clone(folder):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name, follow_symlinks=False)
    for command in ("init -q", "add -A", "-c user.name=test -c user.email=test@example.org commit -qm test"):
        run("git", *command.split(), cwd=folder)
    return folder


def git_url(scratch):
    return f"git+file://{clone(scratch / 'repository')}"


def tarball(scratch):
    run(TOOLS / "ansible-galaxy", "collection", "build", CHECKOUT, cwd=scratch)
    return next(scratch.glob("gpufleet-core-*.tar.gz"))


def install(source, scratch, tools=TOOLS):
    """Gives the environment in which Ansible finds it."""
    found = {"ANSIBLE_COLLECTIONS_PATH": str(scratch / "installed")}
    run(tools / "ansible-galaxy", "collection", "install", "--force", source, cwd=scratch, **found)
    return found
