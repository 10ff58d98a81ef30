"""docs/reference, from the modules' documentation and the roles' argument specs. Run as a module, it writes it anew."""

import re
import shutil
import tempfile
from pathlib import Path

from tests import packaging
from tests.lab.client import CHECKOUT

FOLDER = CHECKOUT / "docs/reference"
_INTERNAL = r"_\w+_module\.rst"


def pages(environment, scratch):
    """`environment` is that of an installed collection."""
    (folder := scratch / "reference").mkdir(mode=0o755)
    options = ("--use-current", "--squash-hierarchy", "--fail-on-error", "--output-format=simplified-rst")
    tool = (packaging.RELEASE_TOOLS / "antsibull-docs", "--config-file", Path(__file__).with_name("antsibull.cfg"))
    packaging.run(*tool, "collection", *options, "--dest-dir", folder, "gpufleet.core", cwd=scratch, **environment)
    found = {path.name: path.read_text() for path in folder.iterdir() if not re.fullmatch(_INTERNAL, path.name)}
    index = re.sub(rf"\* .*<{_INTERNAL}>.*\n", "", found["index.rst"])
    return found | {"index.rst": index}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        made = pages(packaging.install(packaging.tarball(Path(name)), Path(name)), Path(name))
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    for name, text in made.items():
        (FOLDER / name).write_text(text)
