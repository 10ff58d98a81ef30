import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._toolkit import toml_config

NO_CGROUPS = {"nvidia-container-cli": {"no-cgroups": False}}


@pytest.fixture
def edit(tmp_path):
    path = tmp_path / "config.toml"

    def run(content, settings, absent=()):
        raw = content if isinstance(content, bytes) else content.encode()
        path.write_bytes(raw)
        again = Run()
        try:
            toml_config.edit(Run(), str(path), settings, absent)
        except GpufleetError:
            assert path.read_bytes() == raw
            raise
        toml_config.edit(again, str(path), settings, absent)
        assert not again.actions
        return path.read_bytes().decode()

    return run


def test_a19_a_pasted_path_is_refused(case, edit):
    with pytest.raises(GpufleetError, match=r"config.toml, line 10, column 1: not valid TOML"):
        edit((case("A19", "a") / "config.toml").read_bytes(), NO_CGROUPS)


def test_a20_only_the_live_value_changes(case, edit):
    text = (case("A20", "a") / "config.toml").read_text()
    assert edit(text, NO_CGROUPS) == text.replace("no-cgroups=true   #", "no-cgroups=false   #")


def test_a20_a_commented_key_stays_a_comment(case, edit):
    lines = (case("A20", "a") / "config.toml").read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if not line.startswith("no-cgroups"))
    assert edit(text, NO_CGROUPS) == text.replace('/ldconfig"\n', '/ldconfig"\nno-cgroups = false\n')


def test_a20_a_missing_file_is_created(tmp_path):
    path = tmp_path / "new/dir/config.toml"
    toml_config.edit(Run(check_mode=True), str(path), NO_CGROUPS)
    toml_config.edit(Run(), str(path), {}, [("nothing",)])
    assert not (tmp_path / "new").exists()
    toml_config.edit(Run(), str(path), NO_CGROUPS)
    assert path.read_text() == "[nvidia-container-cli]\nno-cgroups = false\n"


@pytest.mark.parametrize(
    ("before", "settings", "after"),
    [
        ("[a]\ndebug = 1\n[b]\ndebug = 1\n", {"b": {"debug": 2}}, "[a]\ndebug = 1\n[b]\ndebug = 2\n"),
        ("[a]\n\tx = 1", {"a": {"y": "é"}}, '[a]\n\tx = 1\n\ty = "é"'),
        ("\ufeff[a]\r\nx = 1\r\n", {"b": {"y": 2}}, "\ufeff[a]\r\nx = 1\r\n\r\n[b]\r\ny = 2\r\n"),
        ("x = 1\n", {"x": True}, "x = true\n"),
        ("x = 0x10\ny = 1_000\n", {"x": 16, "y": 1000}, "x = 0x10\ny = 1_000\n"),
        ("x = 'a'\n", {"x": "b", "a.b": "it's"}, "x = 'b'\n'a.b' = \"it's\"\n"),
        ("# about a\n[a]\n", {"x": 1}, "x = 1\n\n# about a\n[a]\n"),
        ("[a]\nx = 1\n# about b\n[b]\n", {"a": {"y": 2}}, "[a]\nx = 1\ny = 2\n# about b\n[b]\n"),
        ("[a]\nx = 1 # so\n      # on\n[b]\n", {"a": {"y": 2}}, "[a]\nx = 1 # so\n      # on\ny = 2\n[b]\n"),
        ("[a]\nx = 1\n#[b]\n#z = 1\n", {"a": {"y": 2}}, "[a]\nx = 1\ny = 2\n#[b]\n#z = 1\n"),
        ("a.b = 1\nc = 2\n", {"a": {"d": 3}}, "a.b = 1\na.d = 3\nc = 2\n"),
        ("a = { b = 1, c.d = 2 }\n", {"a": {"c": {"e": 3}}}, "a = { b = 1, c.d = 2, c.e = 3 }\n"),
        ("[a.b]\n[c]\n[a.d]\n", {"a": {"x": 1}}, "[a]\nx = 1\n[a.b]\n[c]\n[a.d]\n"),
        (
            "[a]\n  x = 1\n\n  [a.b]\n    y = 1\n",
            {"a": {"c": {"z": 1}}},
            "[a]\n  x = 1\n\n  [a.b]\n    y = 1\n\n  [a.c]\n    z = 1\n",
        ),
        ('r = [\n  "a",  # first\n]\n', {"r": ["a", "b"]}, 'r = [\n  "a",  # first\n  "b",\n]\n'),
        ("r = [\n  1, # one\n  2 # two\n]\n", {"r": [0, 2, 3]}, "r = [\n  0, # one\n  2, # two\n  3\n]\n"),
        ("r = [1, 2]\n", {"r": [0, 1, 2]}, "r = [0, 1, 2]\n"),
        ("[[t]]\nn = 1 # one\n", {"t": [{"n": 1}, {"n": 2}]}, "[[t]]\nn = 1 # one\n\n[[t]]\nn = 2\n"),
        ('s = """\n[a]\nx = 1\n"""\n', {"a": {"x": 2}}, 's = """\n[a]\nx = 1\n"""\n\n[a]\nx = 2\n'),
        ("d = 2020-01-01\n", {"d": "2027-01-15"}, "d = 2027-01-15\n"),
    ],
)
def test_setting_changes_only_what_it_must(edit, before, settings, after):
    assert edit(before, settings) == after


@pytest.mark.parametrize(
    ("before", "absent", "after"),
    [
        ("[a]\n# why\nx = 1 # note\ny = 2\n", ("a", "x"), "[a]\n# why\ny = 2\n"),
        ("[a]\nx = 1\n\n[b]\ny = 1\n\n[a.c]\nz = 1\n", ("a",), "\n[b]\ny = 1\n"),
        ("a = { x = 1, y = 2 }\n", ("a", "x"), "a = { y = 2 }\n"),
        ("a.x = 1\na.y = 2\n", ("a", "x"), "a.y = 2\n"),
        ("[[t]]\nx = 1\n[[t]]\nx = 2\ny = 2\n", ("t", 1, "x"), "[[t]]\nx = 1\n[[t]]\ny = 2\n"),
        ("x = 1\n", ("x", "y"), "x = 1\n"),
    ],
)
def test_removal_takes_only_the_key(edit, before, absent, after):
    assert edit(before, {}, [absent]) == after


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        ("a = 1\na = 2\n", {}, "line 2.*not valid TOML"),
        ("a = \u201cx\u201d\n", {}, "line 1.*typographic quote"),
        ("a = 1\n".encode("utf-16"), {}, "UTF-16"),
        ("a = " + "[" * 100_000, {}, "line 1.*more than 100 levels"),
        ("\n" + "a." * 100_000 + "a = 1", {}, "line 2.*more than 100 levels"),
        ("\n[a]\nx = 1\n", {"a": 1}, "line 2: a is a table"),
        ("[[a]]\nx = 1\n", {"a": {"y": 1}}, "line 1: a is an array"),
        ("", {"a": 1 << 63}, "64-bit"),
        ("a = 1\n", {"b": None}, "TOML has no null"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_refused_with_its_place(edit, content, settings, cause):
    with pytest.raises(GpufleetError, match=f"config.toml.*{cause}"):
        edit(content, settings)


def test_literals_carry_what_json_cannot(edit):
    literals = toml_config.parse_literals({"t": "07:32:00", "a": {"big": "inf"}})
    assert edit("", literals) == "t = 07:32:00\n\n[a]\nbig = inf\n"
    with pytest.raises(GpufleetError, match="not one TOML value"):
        toml_config.parse_literals({"t": "1\nother = 2"})
    with pytest.raises(GpufleetError, match="would lose digits"):
        toml_config.parse_literals({"t": "06:00:00.123456789"})
    assert toml_config.parse_literals({"on": True}) == {"on": True}


@pytest.mark.parametrize("key", [("server", "0", "port"), ("server", "port")])
def test_a_name_in_place_of_a_position_is_refused(tmp_path, key):
    (tmp_path / "a.toml").write_text("[[server]]\nport = 1\n")
    with pytest.raises(GpufleetError, match="server is an array"):
        toml_config.edit(Run(), str(tmp_path / "a.toml"), {}, [key])


def test_likely_slips_draw_a_warning(tmp_path):
    path, run = tmp_path / "config.toml", Run(check_mode=True)
    path.write_text("[cli]\nNo-Cgroups = true\non = true\n")
    toml_config.edit(run, str(path), {"cli.debug": 1, "cli": {"no-cgroups": False, "on": "false"}})
    assert "changes its type" in run.warnings[0]
    assert "one literal key" in run.warnings[1]
    assert "differs only in case" in run.warnings[2]


def test_a_comment_indented_like_the_header_below_stays_with_it(edit):
    assert edit("b = 1\n  # on c\n  [c]\n", {"a": 2}) == "b = 1\na = 2\n  # on c\n  [c]\n"
