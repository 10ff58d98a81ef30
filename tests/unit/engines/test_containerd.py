"""containerd's files as sites really have them. What the real containerd makes of the results is a lab test."""

import pytest
import tomllib
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._engines.cri import containerd
from ansible_collections.gpufleet.core.plugins.module_utils._engines.request_rules import RuntimeRequest

from tests.editing import converged, refusal, snapshot, write

V2, V3 = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
SHIM = "io.containerd.runc.v2"
PROGRAM = {"BinaryName": "/usr/bin/nvidia-container-runtime"}
RUNC = f'[plugins."{V2}".containerd.runtimes.runc]\nruntime_type = "{SHIM}"\noptions.SystemdCgroup = true\n'


@pytest.fixture
def etc(tmp_path):
    return tmp_path / "etc/containerd"


@pytest.fixture
def load(case):
    return lambda name: case(name, "etc/containerd") / "config.toml"


def editor(root, installed=(), path=None, **request):
    def edit(run):
        daemon = containerd.Containerd(path and str(path), str(root))
        daemon.version = installed
        containerd.edit(run, daemon, RuntimeRequest(**{"default": True, **request}), None)

    return edit


@pytest.fixture
def register(tmp_path):
    return lambda *installed, **request: converged(tmp_path, editor(tmp_path, installed, **request))


@pytest.fixture
def refused(tmp_path):
    return lambda *installed, **request: refusal(tmp_path, editor(tmp_path, installed, **request))


def cri(path, name=V2):
    return tomllib.loads(path.read_text())["plugins"][name]


def runtimes(path, name=V2):
    return cri(path, name)["containerd"]["runtimes"]


def keeps_lines(before, after):
    remaining = iter(after.splitlines())
    return all(line in remaining for line in before.splitlines())


def test_a11_disabled_cri_is_refused_unless_enabled(load, refused, register):
    path = load("A11")
    before = path.read_text()
    assert f"{path}, line 3: disabled_plugins turns CRI off" in refused()
    assert "engine docker" in refused()
    register(1, 7, enable_cri=True)
    assert keeps_lines(before.replace('["cri"]', "[]"), path.read_text())
    assert "version" not in tomllib.loads(path.read_text())
    assert runtimes(path, "cri")["nvidia"]["options"] == PROGRAM


@pytest.mark.parametrize("installed", [(), (2, 1)])
def test_dockers_stock_file_gets_the_version_without_which_containerd_2_ignores_it(load, register, installed):
    path = load("A11")
    register(*installed, enable_cri=True)
    assert tomllib.loads(path.read_text())["version"] == 2
    assert runtimes(path)["nvidia"]["options"] == PROGRAM


def test_c07_two_programs_for_one_runtime(etc, refused):
    options = f'[plugins."{V3}".containerd.runtimes.nvidia.options]\nBinaryName = "/a"\nbinaryName = "/b"\n'
    write(etc / "config.toml", f"version = 3\n{options}")
    assert "line 4: nvidia has BinaryName and binaryName" in refused()


@pytest.mark.parametrize(
    ("files", "owner"),
    [
        ({"containerd.toml": "version = 2\n", "containerd-template.toml": "version = 2\n"}, "MicroK8s"),
        ({"containerd.toml": "# k0s_managed=true\r\nversion = 2\r\n"}, "k0s"),
    ],
)
def test_c08_a_file_that_is_generated_at_each_start(etc, refused, files, owner):
    for name, text in files.items():
        write(etc / name, text)
    assert f"{owner} writes this file anew" in refused(path=etc / "containerd.toml")


@pytest.mark.parametrize("name", [V2, V3, "io.containerd.cri.v1.images"])
def test_cri_is_found_under_each_name_and_in_an_import(etc, refused, register, name):
    write(etc / "config.toml", 'version = 3\nimports = ["/etc/containerd/off.toml"]\n')
    write(etc / "off.toml", f'disabled_plugins = ["io.containerd.snapshotter.v1.zfs", "{name}"]\n')
    assert f"{etc}/off.toml, line 1" in refused()
    register(enable_cri=True)
    assert (etc / "off.toml").read_text() == 'disabled_plugins = ["io.containerd.snapshotter.v1.zfs"]\n'


def test_a12_the_cgroup_driver_is_inherited_whatever_its_case(load, register):
    path = load("A12")
    before = path.read_text()
    assert "Spell it SystemdCgroup" in register().warnings[0]
    assert runtimes(path)["nvidia"] == {"runtime_type": SHIM, "options": {**PROGRAM, "SystemdCgroup": True}}
    assert keeps_lines(before, path.read_text())
    assert "cgroup driver.\n" + before.splitlines()[3] in path.read_text()


@pytest.mark.parametrize("version", [3, 4])
def test_a13_new_versions_get_the_new_names_in_the_files_quotes(load, register, version):
    path = load("A13")
    before = write(path, path.read_text().replace("version = 3", f"version = {version}")).read_text()
    register()
    table = f"plugins.'{V3}'.containerd.runtimes.nvidia"
    assert path.read_text() == before.replace("name = 'runc'", "name = 'nvidia'") + (
        f"\n  [{table}]\n    runtime_type = '{SHIM}'\n\n    [{table}.options]\n"
        "      BinaryName = '/usr/bin/nvidia-container-runtime'\n      SystemdCgroup = true\n"
    )


@pytest.mark.parametrize("installed", [(), (1, 7, 24)])
def test_a14_on_1x_the_import_that_wins_is_edited(load, etc, register, installed):
    main, mirror = load("A14"), etc / "conf.d/50-mirror.toml"
    before = main.read_text()
    assert f"the CRI section of {mirror} replaces that of {main}" in register(*installed).warnings[0]
    assert main.read_text() == before
    assert runtimes(mirror).keys() == {"runc", "nvidia"}
    assert cri(mirror)["registry"] == {"config_path": "/srv/containerd/hosts.d"}
    # The masked SystemdCgroup is not in force for runc, so nvidia must not have it either.
    assert runtimes(mirror)["nvidia"]["options"] == PROGRAM


def test_a14_on_2x_the_main_file_is_edited(load, register):
    main = load("A14")
    assert register(2, 1, 9).actions == [f"edit {main}"]
    assert runtimes(main)["nvidia"]["options"]["SystemdCgroup"] is True


@pytest.mark.parametrize("installed", [(), (2, 1, 9), (2, 3, 0)])
def test_a15_a_drop_in_of_a_higher_version_is_refused(load, etc, refused, installed):
    load("A15")
    assert f"{etc}/conf.d/99-nvidia.toml, line 1: this import has version 3" in refused(*installed)


def test_a16_with_nothing_to_copy_the_type_is_written(load, register):
    path = load("A16")
    assert "cgroup driver could not be inferred" in register(2, 1, 9).warnings[0]
    assert runtimes(path, V3) == {"nvidia": {"runtime_type": SHIM, "options": PROGRAM}}


@pytest.mark.parametrize("content", [None, "", "version = 2\n"])
def test_a16_on_1x_runc_is_written_too(etc, register, content):
    path = etc / "config.toml" if content is None else write(etc / "config.toml", content)
    register()
    assert path.read_text().startswith("version = 2\n")
    assert runtimes(path)["runc"] == {"runtime_type": SHIM}


def test_a17_a_template_and_the_file_made_from_it_are_refused(load, etc, refused):
    write(load("A17"), "version = 2\n")
    assert "config.toml.tmpl, line 4, column 20: this is a Go template" in refused(path=etc / "config.toml.tmpl")
    assert "config.toml: k3s or RKE2 writes this file anew" in refused()


def test_a18_the_lookalike_key_is_refused_on_1x_and_never_copied(load, refused, register):
    path = load("A18")
    assert f"{path}, line 4: with systemd_cgroup = true the CRI plugin does not load" in refused()
    assert "ignores systemd_cgroup" in register(2, 1, 9).warnings[0]
    assert runtimes(path)["nvidia"]["options"] == PROGRAM


def test_all_of_runcs_options_are_inherited_except_its_program(etc, register):
    extra = 'options.BinaryName = "/opt/runc"\noptions.Root = "/run/r"\npod_annotations = ["a.*"]\n'
    path = write(etc / "config.toml", f"version = 2\n{RUNC}{extra}")
    register()
    options = {**PROGRAM, "Root": "/run/r", "SystemdCgroup": True}
    assert runtimes(path)["nvidia"] == {"runtime_type": SHIM, "pod_annotations": ["a.*"], "options": options}
    assert runtimes(path)["runc"]["options"]["BinaryName"] == "/opt/runc"


def test_the_gpu_operators_runtime_keeps_its_program_and_gains_the_cgroup_driver(etc, register):
    theirs = f'[plugins."{V2}".containerd.runtimes.nvidia]\nruntime_type = "{SHIM}"\n'
    theirs += 'options.BinaryName = "/usr/local/nvidia/toolkit/nvidia-container-runtime"\n'
    path = write(etc / "config.toml", f"version = 2\n{RUNC}{theirs}")
    register(default=None)
    assert path.read_text() == f"version = 2\n{RUNC}{theirs}options.SystemdCgroup = true\n"


@pytest.mark.parametrize("installed", [(1, 7, 24), (2, 1, 9)])
def test_a_drop_in_left_by_nvidia_ctk_is_the_file_that_is_edited(etc, register, installed):
    write(etc / "config.toml", f'version = 2\nimports = ["/etc/containerd/conf.d/*.toml"]\n{RUNC}')
    drop_in = write(
        etc / "conf.d/99-nvidia.toml", f"version = 2\n{RUNC}{RUNC.replace('runtimes.runc', 'runtimes.nvidia')}"
    )
    assert register(*installed).actions == [f"edit {drop_in}"]
    assert cri(drop_in)["containerd"]["default_runtime_name"] == "nvidia"
    assert register(*installed, present=False).actions == [f"edit {drop_in}"]
    assert cri(drop_in)["containerd"] == tomllib.loads(RUNC)["plugins"][V2]["containerd"]


def test_a_backup_is_kept_out_of_a_directory_that_is_imported_whole(tmp_path, etc):
    write(etc / "config.toml", 'version = 2\nimports = ["/etc/containerd/conf.d/*"]\n')
    drop_in, run = write(etc / "conf.d/cri", RUNC), Run(backup=True)
    editor(tmp_path)(run)
    assert list(drop_in.parent.iterdir()) == [drop_in]
    assert snapshot(tmp_path)[run.backup_files[0]] == RUNC.encode()


def test_files_that_import_each_other_are_read_once(etc, register):
    write(etc / "config.toml", 'version = 2\nimports = ["a.toml"]\n')
    other = write(etc / "a.toml", f'imports = ["config.toml"]\n{RUNC}')
    assert register().actions == [f"edit {other}"]


def test_the_file_is_the_one_that_the_unit_names(tmp_path, register):
    write(tmp_path / "etc/systemd/system/containerd.service", "[Service]\nExecStart=containerd -c /srv/c.toml\n")
    assert register().actions == [f"create {tmp_path}/srv/c.toml"]


@pytest.mark.parametrize(
    ("text", "installed", "cause"),
    [
        ("version = 5\n", (), "line 1: config version 5 is not known"),
        ('version = "2"\n', (), "line 1: version must be a whole number"),
        ("version = 3\n", (1, 7, 24), "line 1: containerd 1.7.24 cannot read version 3"),
        ('version = 2\nimports = ["gone.toml"]\n', (), "gone.toml is imported but missing"),
        (RUNC, (), 'line 1: plugins."io.containerd.grpc.v1.cri" belongs to another config version'),
        (f"version = 2\n{RUNC}options.systemdcgroup = false\n", (), "line 5: runc has SystemdCgroup in two spellings"),
        (f"version = 2\n{RUNC.replace('true', chr(34) * 2)}", (), "SystemdCgroup must be true or false"),
    ],
)
def test_what_containerd_would_misread_is_refused(etc, refused, text, installed, cause):
    write(etc / "config.toml", text)
    assert cause in refused(*installed)


def test_absent_gives_back_the_settings(load, register):
    path = load("A12")
    original = path.read_text()
    register(cdi=True)
    register(present=False, cdi=True)
    assert tomllib.loads(path.read_text()) == tomllib.loads(original)
    assert keeps_lines(original, path.read_text())


@pytest.mark.parametrize(("chosen", "default"), [("runc", "nvidia"), ("kata", "kata")])
def test_the_role_leaves_a_default_that_the_site_chose(etc, register, chosen, default):
    path = write(
        etc / "config.toml", f'version = 2\nplugins."{V2}".containerd.default_runtime_name = "{chosen}"\n{RUNC}'
    )
    register(default=None, auto_default=True)
    assert cri(path)["containerd"]["default_runtime_name"] == default


def with_default(name, tables):
    return f'version = 2\n[plugins."{V2}".containerd]\ndefault_runtime_name = "{name}"\n{tables}'


@pytest.mark.parametrize("undo", [{"present": False}, {"default": False}])
def test_the_default_is_never_left_naming_a_runtime_that_is_not_there(etc, register, undo):
    path = write(etc / "config.toml", with_default("crun", RUNC.replace("runtimes.runc", "runtimes.crun")))
    register()
    register(**undo)
    assert cri(path)["containerd"]["default_runtime_name"] == "crun"


def test_the_cgroup_driver_of_the_earlier_default_counts_where_runc_has_none(etc, register):
    tables = RUNC.replace("runtimes.runc", "runtimes.crun") + RUNC.replace("options.SystemdCgroup = true\n", "")
    path = write(etc / "config.toml", with_default("crun", tables))
    register()
    assert runtimes(path)["nvidia"]["options"]["SystemdCgroup"] is True


def test_an_added_runc_gets_the_cgroup_driver_of_a_lone_nvidia_runtime(etc, register):
    path = write(etc / "config.toml", with_default("nvidia", RUNC.replace("runtimes.runc", "runtimes.nvidia")))
    register()
    assert runtimes(path)["runc"]["options"] == {"SystemdCgroup": True}


def test_a_main_file_without_a_version_keeps_that_of_its_import(etc, register):
    path = write(etc / "config.toml", 'imports = ["a.toml"]\n')
    write(etc / "a.toml", "version = 2\n")
    register()
    assert "nvidia" in runtimes(path)
    register(present=False)


def test_cdi_off_is_written_where_the_version_is_unknown_and_version_3_gets_no_runc(etc, register):
    path = write(etc / "config.toml", "version = 2\n")
    register(cdi=False)
    assert cri(path)["enable_cdi"] is False
    write(path, "version = 3\n")
    register()
    assert runtimes(path, V3).keys() == {"nvidia"}
