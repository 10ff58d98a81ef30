"""The modules through real Ansible, on a test's own files."""

import importlib
import json
import subprocess
import sys

import pytest
import yaml
from ansible_collections.gpufleet.core.plugins.module_utils._base import carried
from ansible_collections.gpufleet.core.plugins.plugin_utils import _sources

from tests.lab.client import CHECKOUT, TOOLS
from tests.playing import local_tasks


@pytest.mark.parametrize(
    ("name", "before", "options", "after"),
    [
        ("docker_daemon_config", '{"a": 1}', {"settings": {"dns": ["x"]}, "absent": ["a"]}, '{"dns": ["x"]}'),
        ("container_runtime", '{"a": 1}', {}, '{"a": 1, "runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}'),
        ("toml_config", "a = 1 # é\n[b]\nc = 2\n", {"settings": {"a": 2}, "absent": [["b", "c"]]}, "a = 2 # é\n[b]\n"),
    ],
)
def test_check_real_check_real(tmp_path, name, before, options, after):
    path = tmp_path / "file"
    path.write_text(before)
    task = {f"gpufleet.core.{name}": {"path": str(path), "root": str(tmp_path), "backup": True, **options}}
    results = local_tasks([{**task, "check_mode": True}, task] * 2, "--diff").ok().results
    assert [result["changed"] for result in results] == [True, True, False, False]
    assert results[0]["diff"] == results[1]["diff"]
    assert (results[0]["diff"][0]["before"], results[0]["diff"][0]["after"]) == (before, after)
    assert path.read_text() == after
    assert (tmp_path / results[1]["backup_file"]).read_text() == before


def test_a_refusal_is_one_message_and_verbose_output_holds_no_library(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text("a = 1\nb\n")
    played = local_tasks([{"gpufleet.core.toml_config": {"path": str(path), "settings": {"a": 2}}}], "-vvv")
    assert played.failure.startswith(f"{path}, line 2")
    assert max(map(len, played.output.splitlines())) < 3000


def test_a_python_with_no_toml_parser_uses_the_carried_one():
    library = f"{carried.__package__.rpartition('.')[0]}"
    script = (
        f"import sys; sys.path.append('collections'); sys.modules['tomllib'] = None\n"
        f"from {library}._base import carried; from {library}._editors import toml_text\n"
        "carried.make_importable(input()); print(toml_text.parse('a = 1'))"
    )
    packed = carried.pack(_sources.library_sources("tomli"))
    result = subprocess.run(
        [sys.executable, "-I", "-S", "-c", script], input=packed, text=True, capture_output=True, cwd=CHECKOUT
    )
    assert result.stdout == "{'a': 1}\n", result.stderr


def test_documented_options_are_the_real_ones():
    names = [path.stem for path in (CHECKOUT / "plugins/modules").glob("*.py") if "OPTIONS" in path.read_text()]
    argv = [TOOLS / "ansible-doc", "--json", *(f"gpufleet.core.{name}" for name in names)]
    documents = json.loads(
        subprocess.run(argv, cwd=CHECKOUT, capture_output=True, check=True, stdin=subprocess.DEVNULL).stdout
    )
    for name in names:
        real = importlib.import_module(f"ansible_collections.gpufleet.core.plugins.modules.{name}").OPTIONS
        documented = documents[f"gpufleet.core.{name}"]["doc"]["options"]
        for field in ("default", "choices", "required"):
            assert {k: v.get(field) for k, v in documented.items()} == {k: v.get(field) for k, v in real.items()}


# Declared, with no default.
UNSET = ("gpufleet_needs_file", "gpufleet_image_root", "gpufleet_image_tarball", "gpufleet_lock")


@pytest.mark.parametrize(
    "spec", sorted(CHECKOUT.glob("roles/*/meta/argument_specs.yml")), ids=lambda path: path.parts[-3]
)
def test_role_defaults_agree_with_their_spec(spec):
    (options,) = (entry["options"] for entry in yaml.safe_load(spec.read_text())["argument_specs"].values())
    role = spec.parts[-3].replace("_variables", "_settings")
    defaults = yaml.safe_load((CHECKOUT / f"roles/{role}/defaults/main.yml").read_text())
    assert {name: option["default"] for name, option in options.items() if name not in UNSET} == defaults
