import itertools
import shutil
import subprocess

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import versions

from tests.version_samples import VERSIONS


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg")
def test_versions_are_ordered_as_dpkg_does():
    ordered = sorted((one for one in VERSIONS if not {"^", "_"} & {*one}), key=versions.dpkg_order)
    for older, newer in itertools.pairwise(ordered):
        relation = "eq" if versions.dpkg_order(older) == versions.dpkg_order(newer) else "lt"
        assert subprocess.run(["dpkg", "--compare-versions", older, relation, newer]).returncode == 0, (older, newer)
