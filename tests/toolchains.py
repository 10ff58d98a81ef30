"""The oldest and the newest Python and ansible-core that the collection supports, built once under .venv."""

import fcntl
import shutil
import subprocess

from tests import conda
from tests.lab.client import CHECKOUT

_RECIPES = {
    "oldest-node": ("python=3.9", None),
    "oldest": ("python=3.10", "ansible-core~=2.16.0"),
    "newest": ("python>=3.14", "ansible-core"),
}
ON_NODE = "/opt/python/bin"


def prefix(name):
    python, core = _RECIPES[name]
    (folder := CHECKOUT / ".venv/toolchains" / name).mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.rmtree(folder / "python", ignore_errors=True)
            conda.create(folder / "python", python, *["pip"] * bool(core))
            if core:
                pip = [folder / "python/bin/python", "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
                subprocess.run([*pip, core, "-r", CHECKOUT / "requirements.txt"], check=True, timeout=1200)
            (folder / "done").touch()
    return folder / "python"


def put_on(node, name):
    node.copy_in(prefix(name), ON_NODE.removesuffix("/bin"))
    node.sh(f"find {ON_NODE} -name 'ansible*' -exec sed -i '1s|.*|#!{ON_NODE}/python3|' {{}} +")


if __name__ == "__main__" and conda.is_available():
    for one in _RECIPES:
        prefix(one)
