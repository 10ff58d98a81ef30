"""The same file, as different people and editors save it, gives the same result."""

import json
import os
import re
from pathlib import Path

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._engines import runtime
from ansible_collections.gpufleet.core.plugins.module_utils._engines.request_rules import RuntimeRequest
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import toml_config

from tests.editing import converged, refusal, write
from tests.playing import TOOLS, local_tasks

CASES = Path(__file__).parents[2] / "cases"
FILES = {
    **dict.fromkeys(("A05", "A06", "A08", "A10"), "etc/docker/daemon.json"),
    **dict.fromkeys(("A11", "A12", "A13", "A16"), "etc/containerd/config.toml"),
    "A20": "etc/toolkit/config.toml",
}
# Saving the clean file's result in the same way gives the expected bytes.
WAYS = {
    "mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: re.sub(r"(?m)^(?:  )+", lambda indent: "\t" * (len(indent[0]) // 2), text),
    "no final newline": lambda text: text.rstrip("\n"),
    "accents": lambda text: re.sub(r"/srv|example|# ", r"\g<0>é😀", text),
    "all": lambda text: WAYS["mark"](WAYS["crlf"](WAYS["accents"](WAYS["no final newline"](text)))),
}


def editor(root, name):
    if name == "A20":
        return lambda run: toml_config.edit(
            run, str(root / FILES[name]), {"nvidia-container-cli": {"no-cgroups": False}}
        )
    request = RuntimeRequest(default=True, cdi=True, enable_cri=True)
    return lambda run: runtime.edit(run, FILES[name].split("/")[1], request, None, root=str(root))


def edited(root, name, text):
    path = write(root / FILES[name], text)
    converged(root, editor(root, name))
    return path.read_bytes().decode()


def clean(name):
    return (CASES / name / Path(FILES[name]).name).read_text()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FILES)
def test_the_result_is_the_clean_files_saved_the_same_way(tmp_path, name, way):
    save = WAYS[way]
    assert edited(tmp_path, name, save(clean(name))) == save(edited(tmp_path, name, clean(name)))


@pytest.mark.parametrize("name", FILES)
def test_accents_in_a_legacy_encoding_are_named(tmp_path, name):
    write(tmp_path / FILES[name], "").write_bytes(clean(name).replace("\n", "\n\xe9", 1).encode("latin-1"))
    assert "line 2: byte 0xe9 is not valid UTF-8" in refusal(tmp_path, editor(tmp_path, name))


def test_a_node_whose_locale_is_not_utf_8_gives_the_same_result(tmp_path):
    python = write(
        tmp_path / "python", f'#!/bin/sh\nLC_ALL=C PYTHONCOERCECLOCALE=0 PYTHONUTF8=0 exec {TOOLS}/python "$@"\n'
    )
    python.chmod(0o755)
    assert os.popen(f"{python} -c 'import sys; print(sys.getfilesystemencoding())'").read() == "ascii\n"
    toml, daemon = write(tmp_path / "a.toml", '# café\na = "ü"\n'), write(tmp_path / "d.json", '{"labels": ["a=ü"]}')
    steps = [
        {"gpufleet.core.toml_config": {"path": str(toml), "settings": {"é": "😀"}, "backup": True}},
        {"gpufleet.core.docker_daemon_config": {"path": str(daemon), "settings": {"labels": ["é=😀"]}}},
        {"gpufleet.core.toml_config": {"path": f"{tmp_path}/büro.toml", "settings": {"a": 1}}},
    ]
    played = local_tasks(steps, "--diff", "-e", f"ansible_python_interpreter={python}")
    assert played.failure.startswith(f"{tmp_path}/büro.toml: this host's locale is not UTF-8")
    assert toml.read_text() == '# café\na = "ü"\n"é" = "😀"\n'
    assert json.loads(daemon.read_text()) == {"labels": ["a=ü", "é=😀"]}
    assert "\\u" not in daemon.read_text()
