"""Generated files, whose meaning is known from how they were made and not from the parser under test."""

from ansible_collections.gpufleet.core.plugins.module_utils._editors import hostlist
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf import edit_rules, gres_edit_rules
from ansible_collections.gpufleet.core.plugins.module_utils._slurm.conf.document_text import Document
from hypothesis import given
from hypothesis import strategies as st

NODES = [f"n{number:02}" for number in range(8, 14)]
VALUES = st.text("ab1/:#\\ é='", max_size=5)
KEYS = st.sampled_from(["weight", "comment", "extra"])
SETTINGS = st.dictionaries(st.sampled_from(["mailprog", "tmpfs", "x.y"]), VALUES)
RECORD = st.dictionaries(KEYS, VALUES)


@st.composite
def lines(draw, pairs, newline):
    words = []
    for key, value in pairs:
        escaped = value.replace("\\", "\\\\").replace("#", "\\#")
        quoted = f'"{escaped}"' if " " in value or not value or draw(st.booleans()) else escaped
        words.append(
            draw(st.sampled_from([key, key.upper()])) + draw(st.sampled_from(["=", " = ", f"=\\{newline}"])) + quoted
        )
    gap = draw(st.sampled_from([" ", "\t", f" \\{newline}  ", f" \\ # why{newline}"]))
    return (
        draw(st.sampled_from(["", "  "])) + gap.join(words) + draw(st.sampled_from(["", " # keep\\", "\t"])) + newline
    )


@st.composite
def configurations(draw):
    """The texts by path, the settings, and each node's values."""
    newline, texts, settings, nodes, defaults = draw(st.sampled_from(["\n", "\r\n"])), {}, {}, {}, {}
    waiting = list(NODES)
    for path in ("/s/more.conf", "/s/slurm.conf"):
        text = f"Include more.conf{newline}" if texts else f"#Weight=1{newline}"
        for key, value in draw(SETTINGS).items():
            text += draw(lines([(key, value)], newline))
            settings[key] = value
        for size in draw(st.lists(st.integers(0, 3), max_size=3)):
            names, waiting, values = waiting[:size], waiting[size:], draw(RECORD)
            text += draw(lines([("nodename", ",".join(names) or "DEFAULT"), *values.items()], newline))
            nodes.update({name: {**defaults, **values} for name in names})
            defaults.update({} if names else values)
        texts[path] = text.removesuffix(newline * draw(st.booleans()))
    return texts, settings, nodes


@given(configurations(), SETTINGS, st.dictionaries(st.sampled_from(NODES), RECORD))
def test_an_edit_changes_what_is_asked_keeps_the_rest_and_is_done_once(configuration, settings, nodes):
    texts, old_settings, old_nodes = configuration
    document = Document("/s/slurm.conf", texts.get)
    assert {name: record.values for name, record in document.nodes.items()} == old_nodes
    assert edit_rules.apply(document, old_settings, old_nodes).texts == texts

    edited = edit_rules.apply(Document("/s/slurm.conf", texts.get), settings, nodes)
    assert {name: edited.get(name) for name in edited.definitions} == {**old_settings, **settings}
    assert edited.nodes.keys() == {*old_nodes, *nodes}
    for name, values in old_nodes.items():
        assert edited.nodes[name].values == {**values, **nodes.get(name, {})}
    for path, text in texts.items():
        assert [edited.texts[path].count(comment) for comment in ("# keep", "# why")] == [
            text.count("# keep"),
            text.count("# why"),
        ]
    assert edit_rules.apply(edited, settings, nodes).texts == edited.texts


@given(st.lists(st.from_regex(r"[ab]{1,2}([0-9]{1,3}(-[ab])?)?", fullmatch=True)))
def test_a_folded_list_expands_to_the_same_names_in_the_same_order(names):
    assert hostlist.expand(hostlist.fold(names)) == names


GPU_SETS = st.lists(st.sampled_from(["/dev/nvidia0", "/dev/nvidia[1-2]", "/dev/nvidia3"]), unique=True)
CHANGE = st.dictionaries(
    st.sampled_from(NODES[:4]), st.tuples(GPU_SETS, st.sampled_from("ab"), st.sampled_from(["", "nvml"]))
)


@given(st.sampled_from(["", "AutoDetect=nvml\n", "Name=gpu File=/dev/nvidia0"]), st.lists(CHANGE, max_size=4))
def test_no_edit_of_gres_conf_touches_another_node(start, changes):
    document = Document("/gres.conf", lambda _: start)
    expected = dict.fromkeys(NODES, (["/dev/nvidia0"] * ("File" in start), "nvml" * ("nvml" in start)))
    for change in changes:
        wanted = {
            n: [{"Name": "gpu", "Type": kind, "File": f} for f in files] for n, (files, kind, _) in change.items()
        }
        document = gres_edit_rules.apply(document, wanted, {name: one[2] for name, one in change.items()}, NODES)
        expected.update({name: (files, method) for name, (files, _, method) in change.items()})
        found = gres_edit_rules.Lines(document)
        assert {n: ([r["file"] for r in found.records(n)], found.autodetect(n)) for n in NODES} == expected
