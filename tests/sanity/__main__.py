"""ansible-test's sanity checks, on the collection as users get it. Arguments go to `ansible-test sanity`.

ansible-test would download pip itself from outside the package registries. Here our pip fills its environments.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ansible.release import __version__ as ansible_core

from tests import packaging

HERE = Path(__file__).resolve().parent


def _install_with_our_pip(args, python, commands, connection):
    for command in commands:
        for _, listed in getattr(command, "requirements", ()):
            pip = [sys.executable, "-m", "pip", "--python", python.path, "--disable-pip-version-check"]
            subprocess.run([*pip, "install", "--quiet", "-r", "/dev/stdin"], input=listed, text=True, check=True)


def main(arguments):
    with tempfile.TemporaryDirectory() as scratch:
        packaging.install(packaging.tarball(Path(scratch)), Path(scratch))
        os.chdir(Path(scratch, "installed/ansible_collections/gpufleet/core"))
        os.makedirs("tests/sanity")
        shutil.copy(HERE / "config.yml", "tests")
        shutil.copy(HERE / "ignore.txt", f"tests/sanity/ignore-{ansible_core.rpartition('.')[0]}.txt")
        from ansible_test._internal import main as ansible_test  # late, since it looks at the working directory
        from ansible_test._internal.commands import sanity

        sanity.run_pip = _install_with_our_pip
        version = "{}.{}".format(*sys.version_info)
        ansible_test(["ansible-test", "sanity", "--local", "--python", version, "--color", "no", *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
