"""Everything that can change a run's value is part of its identity, is checked, or is harmless.

A new field fails here until it has a line below. docs/reference/measuring.md gives users the rule.
"""

from dataclasses import fields, replace
from typing import NamedTuple

import pytest

from sbcvirt import Benchmark, Measurement, Metric, Neighbour, Study, System, Tool, load, meters
from sbcvirt.board.entry import Medium
from sbcvirt.board.facts import Facts
from sbcvirt.campaign.store import Campaign
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.experiment.options import RUN_OPTIONS
from sbcvirt.experiment.protocol import protocol
from sbcvirt.inventory.inventory import Entry
from sbcvirt.measure.history import CannotJoin, History
from sbcvirt.measure.revision import revise
from sbcvirt.platforms import PLATFORMS
from tests.helpers import inventory_with, log, measure, probe, study_on
from tests.measure.test_history import RK3588
from tests.records import as_record


class Apart(NamedTuple):
    """With this value, it is another run."""

    value: object


class Refused(NamedTuple):
    """With this value, no run may be added."""

    value: object


class Revised(NamedTuple):
    """With this value, the stored run changes or is left out."""

    value: object


class InSetup(NamedTuple):
    """Its effect is recorded under this key of each run's set-up, and checked."""

    key: str


class Parts(NamedTuple):
    """Its own fields are listed."""

    kind: type


class Unchecked(NamedTuple):
    """It is harmless, or docs/reference/measuring.md says that it cannot be seen."""

    reason: str


def each(verdict, names):
    return dict.fromkeys(names.split(), verdict)


FIELDS = {
    Benchmark: {
        "name": Refused("other"),
        "command": Refused("true"),
        "settings": Refused({"size": 2}),
        "prepare": Refused("sync"),
        "server": Refused("serve"),
        "server_prepare": Refused("sync"),
        "port": Refused(80),
        **each(Unchecked("they are read after the run"), "files files_mib"),
        "board_is": Unchecked("only a default for the experiment's, which is checked"),
        "mpi": Refused(True),
        "shared_folder": Refused(True),
        "disk": Refused(True),
        "metrics": Parts(Metric),
        "needs": Revised(["bzip2"]),
        "server_needs": Revised(["nginx"]),
        "valid": Revised("done"),
        "may_lack": Revised([]),
        "parser": Revised(lambda _: [Measurement("answer", 5)]),
        "version": InSetup("tool_version"),
        **each(Unchecked("an estimate for the plan"), "memory writes seconds"),
    },
    Metric: {
        "unit": Revised("B"),
        "pattern": Revised(r"other (\d)"),
        "better": Revised("lower"),
        "scale": Revised(2),
    },
    Tool: {
        "program": Revised("xz"),
        "adapter": Refused("gzip() { :; }\n"),
        **each(InSetup("programs"), "folders source archives build when prefer"),
        **each(Unchecked("how to get the program, which is checked"), "packages build_needs note"),
    },
    Experiment: {
        "study": Apart("other"),
        "name": Apart("other"),
        "systems": Apart([System("lxc")]),
        "vary": Apart({"instances": [2]}),
        "benchmark": Parts(Benchmark),
        "settings": Refused({"size": 2}),
        "combine": Refused("sum"),
        "beside": Refused([Benchmark("watch", "true", {"t": Metric("s", "(1)")})]),
        "board_is": Refused("client"),
        "profile": Refused("paper"),
        **each(Unchecked("decides which runs are made"), "repetitions auto timeout stands_in_for in_rounds"),
        **each(Unchecked("says where a setting's value comes from, which is checked"), "size piloted"),
        "needs_peer": InSetup("link"),
        "is_load": InSetup("neighbours"),
    },
    Facts: {
        **each(Refused("other"), "model architecture identity os kernel"),
        **each(Refused(3), "word_bits page_kib cores top_mhz cpu_quota memory_mib last_cache_mib"),
        **each(Refused(True), "aes emulated"),
        "kinds_of_core": Refused({"Cortex-A53": [0]}),
        "cgroup_version": Refused(1),
        "mitigations": Refused({"spectre_v2": "Vulnerable"}),
        "governor_of": InSetup("governor"),
        "work": InSetup("workdir"),
        "work_in_memory": InSetup("workdir"),
        "virtual": Unchecked("one such run makes its board a stand-in"),
        "xen": Unchecked("no platform runs both with and without Xen"),
        **each(Unchecked("decides what can run"), "controllers kvm governors programs work_free"),
        **each(Unchecked("each run has its own boot and health"), "boot memory_available"),
        "spool": Unchecked("holds only the jobs' output"),
    },
    Entry: {
        "sudo": InSetup("as_root"),
        "workdir": InSetup("workdir"),
        "guest_root": InSetup("guest_root"),
        "guest_kernel": InSetup("guest_kernel"),
        "guests": InSetup("root"),
        "overcommit": InSetup("mpi_yields"),
        "link_mbit": InSetup("link_mbit"),
        "meter": InSetup("meter"),
        "storage": Parts(Medium),
        "emulated": Parts(Facts),
        **each(InSetup("programs"), "tools compiler"),
        **each(InSetup("peer"), "peer cluster"),
        **each(
            Unchecked("how to reach hosts, which are checked"),
            "address key known_hosts host_key ssh_config jump reconnect_seconds lan_address guest_addresses "
            "first_port",
        ),
        **each(Unchecked("each run has its own health"), "cool_seconds cool_celsius"),
    },
    Medium: each(InSetup("disk_model"), "path kind device"),
    meters: {
        **each(InSetup("meter"), "sensor channel command"),
        **each(Unchecked("columns of the rows, which keep them apart"), "kind measures"),
        **each(Unchecked("the log is read again for all runs"), "file column time_format clock_offset"),
        **each(Unchecked("how to reach it"), "address user"),
        **each(Unchecked("stored with each run's readings"), "interval settle_seconds idle_seconds"),
    },
}
# What a field needs before it can matter.
GIVEN = {"shared_folder": {"mpi": True}, **each({"server": "serve"}, "board_is server_prepare port")}
LEVELS = each((4, 8), "instances guests cpus memory_mib huge_pages split_mib nodes")
LEVELS |= each((True, False), "write_cache cooperative metered own_file_system") | {
    "layout": ("1c1p1i", "1c2p2i"),
    "neighbours": (Neighbour("cpu"), Neighbour("disk")),
    "capabilities": ("kill", "-kill"),
    "ulimits": ("nofile=1", "nofile=2"),
    "engine_args": ("--init", "--read-only"),
}


def names_of(kind):
    if kind is meters:
        return {name for each in meters.KINDS for name in meters.find(each).model_fields}
    return set(kind.model_fields) if kind in (Entry, Medium) else {field.name for field in fields(kind)}


def listed(verdict):
    return [
        pytest.param(kind, name, *found, id=f"{kind.__name__}.{name}")
        for kind, table in FIELDS.items()
        for name, found in table.items()
        if isinstance(found, verdict)
    ]


def declared(systems=("native",), **options):
    benchmark = probe(
        "measure", **{"settings": {"size": 1}, "needs": [Tool("gzip")], "may_lack": "lscpu"} | options
    )
    return Study("s").experiment("e", benchmark, systems=systems)


def changed(experiment, kind, name, value):
    benchmark, change = experiment.benchmark, {name: value}
    if kind is Metric:
        change = {"metrics": {"answer": replace(benchmark.metrics["answer"], **change)}}
    elif kind is Tool:
        change = {"needs": [replace(benchmark.needs[0], **change)]}
    if kind in (Metric, Tool, Benchmark):
        change = {"benchmark": replace(benchmark, **change)}
    return (
        (experiment, replace(RK3588, **change)) if kind is Facts else (replace(experiment, **change), RK3588)
    )


def store(folder, experiment, setup=None):
    """A campaign with one good run, which an unchanged experiment may join."""
    (configuration,) = experiment.configurations()
    run = {"study": "s", "experiment": "e", "board": "b", "platform": configuration.platform}
    run |= {"factors": configuration.factors, "repetition": 1, "status": "ok", "reason": ""}
    run["values"] = [["probe", "answer", "", 1, None, 1.0]]
    facts = {"protocol": protocol(experiment, RK3588), "board_facts": RK3588.stored(), "setup": setup or {}}
    output = {"role": "run", "instance": 1, "stdout": "value 1\nother 2\n", "exit": 0}
    output["stderr"] = "sh: 1: lscpu: not found\n"
    with Campaign.writing(folder) as campaign:
        campaign.add(
            as_record(run), facts, {"outputs": [output | {"benchmark": "probe", "command": "measure"}]}
        )
        revise(campaign, experiment)
    assert len(campaign.runs) == 1
    History(campaign, experiment, "b").check_board(RK3588, adding=True)
    return campaign


@pytest.mark.parametrize("kind", FIELDS, ids=lambda kind: kind.__name__)
def test_every_field_is_classified(kind):
    assert set(FIELDS[kind]) == names_of(kind), "Say here what a change to it does."


@pytest.mark.parametrize(("kind", "name", "value"), listed(Apart))
def test_what_names_a_run_keeps_it_apart(tmp_path, kind, name, value):
    other, _ = changed(declared(), kind, name, value)
    assert History(store(tmp_path, declared()), other, "b").good(*other.configurations()) == []


@pytest.mark.parametrize(("kind", "name", "value"), listed(Refused))
def test_what_is_checked_is_refused(tmp_path, kind, name, value):
    first = declared(**GIVEN.get(name, {}))
    other, facts = changed(first, kind, name, value)
    with pytest.raises(CannotJoin):
        History(store(tmp_path, first), other, "b").check_board(facts, adding=True)


@pytest.mark.parametrize(("kind", "name", "value"), listed(Revised))
def test_what_is_corrected_changes_the_stored_run(tmp_path, kind, name, value):
    store(tmp_path, declared())
    before = load(tmp_path)[["value", "unit", "better"]]
    with Campaign.writing(tmp_path) as campaign:
        revise(campaign, changed(declared(), kind, name, value)[0])
    after = load(tmp_path, gaps=True)[list(before)]
    assert len(after) == 1
    assert not after.equals(before)


@pytest.mark.parametrize(
    ("platform", "option"),
    [("native", name) for name in RUN_OPTIONS]
    + [(platform, name) for platform, kind in PLATFORMS.items() for name in kind.choices],
)
def test_an_option_is_a_factor_on_a_system_and_is_checked_as_a_setting(tmp_path, platform, option):
    offered = [level for level in PLATFORMS[platform].choices.get(option, ()) if level is not None]
    one, other = (*offered, None)[:2] if offered else LEVELS.get(option, ("a", "b"))
    systems = [System(platform, **{option: level}) for level in (one, other)]
    mpi = option != "neighbours"
    assert len(declared(systems, mpi=mpi).configurations()) == 2
    first, second = (replace(declared([platform], mpi=mpi), settings={option: v}) for v in (one, other))
    with pytest.raises(CannotJoin, match=option):
        History(store(tmp_path, first), second, "b").check_board(RK3588, adding=True)


SETUPS = [
    ({key: 100}, {key: 1000}) if key == "link_mbit" else ({key: "old"}, {key: "new"})
    for key in sorted({each.values[2] for each in listed(InSetup)} - {"programs", "meter"})
]
SETUPS += [({key: {"x": "old"}}, {key: {"x": "new"}}) for key in ("programs", "defaults")]
SETUPS += [({"guests": [{key: 256}]}, {"guests": [{key: 512}]}) for key in ("cpus_seen", "memory_seen_mib")]
SETUPS += [({"members": [{"governor": "old"}]}, {"members": [{"governor": "new"}]})]
SETUPS += [({"of_a_new_platform": "old"}, {"of_a_new_platform": "new"})]


@pytest.mark.parametrize(("old", "new"), SETUPS, ids=str)
def test_another_setup_is_refused(tmp_path, old, new):
    (configuration,) = (experiment := declared()).configurations()
    history = History(store(tmp_path, experiment, old), experiment, "b")
    history.check_setup(configuration, old | {"not_recorded_then": 1})
    with pytest.raises(CannotJoin, match="another set-up"):
        history.check_setup(configuration, new)


def test_a_real_run_records_its_setup_and_a_meter_is_fixed_once_it_gives_power(local, tmp_path):
    def failure(command, repetitions):
        meter = {"kind": "command", "command": command, "measures": "wall"}
        meter |= {"interval": 0.1, "settle_seconds": 0, "idle_seconds": 0}
        inventory = inventory_with(local, tmp_path, {"local": {"meter": meter}})
        study = study_on(local, "local", tmp_path / "out", inventory)
        measure(study, probe("sleep 1; echo value 1", needs=["sleep"]), repetitions=repetitions)
        return "".join(study._source.fleet.failures.values())

    assert failure("false", 1) == failure("echo 5", 2) == ""
    assert "what is read by the meter command (wall) was" in failure("echo 5000", 3)
    setup = Campaign(tmp_path / "out").facts[log(tmp_path / "out")[-1]["setup"]]
    assert {"tool_version", "governor", "workdir", "as_root", "meter"} <= setup.keys()
    assert len(setup["programs"]["sleep"]) == 12
