"""Writing the lock, and the controller's part of the agreement."""

import random

import pytest
import yaml
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.plugin_utils import _agreement, _notes
from ansible_collections.gpufleet.core.plugins.plugin_utils._lock import arranging, content, text
from ansible_collections.gpufleet.core.plugins.plugin_utils._lock.content import Entries
from ansible_collections.gpufleet.core.plugins.plugin_utils._steps import lock

from tests.editing import write

OLD, NEW, VOLTA = "595.45.04", "595.71.05", "550.163.01"
FLEET = {"h1": OLD, "h2": OLD, "h3": OLD, "v1": VOLTA, "v2": VOLTA, "cpu": None}
NONE = Entries("", {}, {})


def run(step, drivers, check_mode=False, **variables):
    for host, driver in drivers.items():
        _notes.save(host, False, _notes.HostNotes(present={"driver": driver, "toolkit": "1.20.2"} if driver else {}))
    one = step(ansible_play_hosts_all=list(drivers), **variables)
    one.check_mode = one.diff = check_mode
    return {**lock.write(one), "told": one.told}


def written(path):
    return yaml.safe_load(path.read_text())["gpufleet_lock"]


def test_versions_that_differ_go_by_group_and_a_second_run_changes_nothing(step, path):
    preview = run(step, FLEET, check_mode=True)
    assert (preview["changed"], path.parent.parent.exists()) == (True, False)
    assert f"v1 lock driver {VOLTA}" in run(step, FLEET)["told"]
    assert written(path) == {"driver": OLD, "toolkit": "1.20.2", "groups": {"volta": {"driver": VOLTA}}, "format": 1}
    assert path.read_text() == preview["diff"][0]["after"]
    assert run(step, FLEET)["told"] == [f"No change to {path}."]


def test_a_straggler_is_named_and_its_group_still_has_an_entry():
    hosts = {f"n{number}": NEW if number < 10 else VOLTA for number in range(16)} | {"n15": OLD}
    inventory = arranging.Inventory({"all": hosts, "volta": list(hosts)[10:], "rack": list(hosts)[8:13]})
    assert arranging.arrange(hosts, (), NONE, inventory) == Entries(NEW, {"volta": VOLTA}, {"n15": OLD})


def test_hosts_that_are_not_asked_keep_their_versions_and_are_named(step, path):
    run(step, FLEET)
    told = run(step, {"h1": NEW, "h2": NEW, "cpu": None})["told"]
    assert "keep their earlier versions: h3,v[1-2]" in told[-1]
    now = content.parse(written(path), "", step().variables["groups"]).pins["driver"]
    inventory = arranging.Inventory(step().variables["groups"])
    assert [inventory.version(now, host) for host in ("h1", "h2", "h3", "v1", "v2")] == [NEW, NEW, OLD, VOLTA, VOLTA]


def test_a_first_lock_says_whom_it_has_not_seen(step, path):
    assert "get their groups' or the fleet's versions: cpu,h[2-3],v[1-2]" in run(step, {"h1": OLD})["told"][-1]


def test_comments_exemptions_and_entries_that_no_node_contradicts_stay(step, path):
    before = f"""\
# Ask Dana first.
gpufleet_lock:
  driver: "{OLD}"  # ticket 12
  toolkit: "1.20.2"
  groups:
    # for the next build
    gpufleet_images:
      driver: "610"
    volta:
      driver: ""  # by hand
  hosts:
    gone:
      driver: "535"
  format: 1
# the end
""".replace("\n", "\r\n")
    path.parent.mkdir(parents=True)
    path.write_bytes(before.encode())
    run(step, FLEET | dict.fromkeys(("h1", "h2", "h3"), NEW))
    assert path.read_bytes() == before.replace(OLD, NEW).encode()


def test_the_folder_never_hides_the_sites_variables(step, path):
    write(path.parent.with_suffix(".yml"), "mine: 1\n")
    with pytest.raises(GpufleetError, match=r"would no longer read .*/all\.yml"):
        run(step, FLEET, gpufleet_lock_file=str(path))
    assert run(step, FLEET)["path"] == str(path.parent.with_name(path.name))
    assert (path.parent.exists(), run(step, FLEET)["changed"]) == (False, False)


def test_what_cannot_be_written_is_refused(step, path):
    with pytest.raises(GpufleetError, match="No host that answered has a driver"):
        run(step, {"cpu": None})
    with pytest.raises(GpufleetError, match="Set gpufleet_lock_file"):
        run(step, FLEET, ansible_inventory_sources=["h1,h2,"])
    write(path, "gpufleet_lock:\n  driver: '595'\n")
    with pytest.raises(GpufleetError, match="cut short"):
        run(step, FLEET)
    assert "format" not in path.read_text()


@pytest.mark.parametrize("seed", range(60))
def test_any_fleet_reads_back_as_it_is(seed):
    dice = random.Random(seed)
    hosts = ["no", "10.0.0.1", "7", "a:b", *(f"n{number}" for number in range(12))]
    groups = {"all": hosts, **{f"g{number}": dice.sample(hosts, dice.randint(0, 9)) for number in range(6)}}
    inventory, entries = arranging.Inventory(groups), NONE
    for _ in range(3):
        found = {host: dice.choice([OLD, NEW, VOLTA]) for host in dice.sample(hosts, 10)}
        found |= dict.fromkeys(groups[f"g{dice.randrange(6)}"], VOLTA)
        expected = {host: version for host in hosts if (version := inventory.version(entries, host))} | found
        made = arranging.arrange(found, set(hosts) - found.keys(), entries, inventory)
        data = yaml.safe_load(text.render({"driver": made, "toolkit": NONE}, ""))["gpufleet_lock"]
        entries = content.parse(data, "", groups).pins["driver"]
        assert {host: inventory.version(entries, host) for host in expected} == expected
        assert None not in [inventory.version(entries, host) for host in hosts]


def test_the_notes_are_read_once_for_all_hosts_and_again_for_one_that_comes_late(step, monkeypatch):
    def offer(host, *offered):
        _notes.save(host, False, _notes.HostNotes(standings={"driver": {"branch": "595", "offered": offered}}))
        return step(host)

    steps = [offer("h1", NEW, OLD), offer("h2", OLD), offer("h3", NEW, OLD)]
    read, load = [], _notes.load
    monkeypatch.setattr(_notes, "load", lambda host, in_image=False: read.append(host) or load(host, in_image))
    assert [(_agreement.take(one), one.notes.agreed) for one in steps] == [([], {"driver": OLD})] * 3
    assert len(read) == len(FLEET)
    for one in steps:
        _notes.save(one.variables["inventory_hostname"], False, one.notes)
    late = offer("v1", NEW)
    assert _agreement.take(late) == [
        f"no one driver version suits all hosts, so this host gets {NEW} where others have {OLD}. "
        "Check that their repositories offer the same versions"
    ]
