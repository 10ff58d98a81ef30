"""The tarball, and what is made from it."""

import json
import shutil

import pytest

from tests import packaging
from tests.lab.client import CHECKOUT, TOOLS
from tests.packaging import RELEASE_TOOLS, run
from tests.release import reference, surface


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    return packaging.tarball(tmp_path_factory.mktemp("package"))


@pytest.fixture(scope="module")
def installed(tarball):
    return packaging.install(tarball, tarball.parent)


def test_nothing_public_has_gone():
    assert not sorted(surface.listed() - surface.present()), "Users' programs depend on these. Put them back."


def test_all_that_is_public_is_listed():
    assert not sorted(surface.present() - surface.listed()), "Run `make docs`, which adds them."


def test_galaxy_importer_accepts_it(tarball):
    # Its ansible-lint can only warn, and `make lint` has run a stricter one.
    argv = (RELEASE_TOOLS / "python", "-m", "galaxy_importer.main", tarball)
    said = run(*argv, cwd=tarball.parent, GALAXY_IMPORTER_RUN_ANSIBLE_LINT="false")
    assert "completed successfully" in said
    assert not [line for line in said.splitlines() if line.startswith(("ERROR", "WARNING"))]


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("module", "plugins/modules/*.py"),
        ("connection", "plugins/connection/*.py"),
        ("role", "roles/[a-z]*"),
        ("role", "roles/_variables"),
    ],
)
def test_ansible_doc_renders_each(tarball, installed, kind, pattern):
    names = [f"gpufleet.core.{path.stem}" for path in CHECKOUT.glob(pattern)]
    shown = run(TOOLS / "ansible-doc", "-t", kind, *names, cwd=tarball.parent, **installed).lower()
    assert names
    assert [name for name in names if name not in shown] == []


def test_the_reference_is_fresh(installed, tmp_path):
    made, kept = reference.pages(installed, tmp_path), {p.name: p.read_text() for p in reference.FOLDER.iterdir()}
    assert sorted(name for name in {*made, *kept} if made.get(name) != kept.get(name)) == [], "Run `make docs`."


def test_the_changelogs_fragments():
    assert run(RELEASE_TOOLS / "antsibull-changelog", "lint", cwd=CHECKOUT) == ""


def test_the_execution_environments_context_holds_the_collection_and_its_libraries(tarball, tmp_path):
    (tmp_path / "dist").mkdir()
    shutil.copy(tarball, tmp_path / "dist/gpufleet-core.tar.gz")
    shutil.copy(CHECKOUT / "execution-environment.yml", tmp_path)
    run(RELEASE_TOOLS / "ansible-builder", "create", cwd=tmp_path)
    # As its Containerfile does.
    galaxy = (TOOLS / "ansible-galaxy", "collection", "install", "-r", "requirements.yml", "-p", tmp_path / "in")
    run(*galaxy, cwd=tmp_path / "context/_build")
    needs = run(RELEASE_TOOLS / "ansible-builder", "introspect", tmp_path / "in", cwd=tmp_path)
    assert [name for name in ("jmespath", "netaddr", "nvidia-ml-py", "tomli") if name not in needs] == []
    manifest = json.loads((tmp_path / "in/ansible_collections/gpufleet/core/MANIFEST.json").read_text())
    assert manifest["collection_info"]["dependencies"] == {}
