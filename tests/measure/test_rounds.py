"""A time budget: its pilot, its rounds, its end, and its resume."""

import time

import pandas as pd
import pytest

import sbcvirt
from sbcvirt import Benchmark, Metric, SbcvirtError, Study, System
from sbcvirt.notebook.catalogue import notebook_parameters
from tests.helpers import inventory_with, leftovers, log, measure, printed, probe, study_on

RATE = {"rate": Metric("1/s", r"^rate (\S+)")}
STEADY = Benchmark("steady", "echo rate 100", RATE)
NOISY = Benchmark("noisy", "sleep 0.1; echo rate $(($(od -An -N1 -tu1 /dev/urandom) + 50))", RATE)
SCALED = Benchmark(
    "scaled",
    'sleep "$((steps / 1000)).$(printf %03d $((steps % 1000)))"; echo rate 100; echo took "$steps"',
    RATE | {"took": Metric("s", r"^took (\S+)")},
    settings={"steps": 160},
)


@pytest.fixture(autouse=True)
def no_reserve(monkeypatch):
    """No figure or report follows here."""
    monkeypatch.setattr("sbcvirt.measure.budget._RESERVE_SECONDS", 0)


def on_local(local, out, seconds, **parameters):
    return study_on(local, "local", out, minutes=seconds / 60, **parameters)


def good(out):
    return pd.DataFrame([run for run in log(out) if run["status"] == "ok"])


def declare(study, *benchmarks, systems=("native",), **options):
    return [study.experiment(each.name, each, systems=systems, **options) for each in benchmarks]


@pytest.mark.alone
def test_the_time_goes_to_what_is_open_and_a_resume_adds_more(local, tmp_path, capsys):
    counts = []
    for _ in range(2):
        study, began = on_local(local, tmp_path, 12), time.monotonic()
        for experiment in declare(study, STEADY, NOISY):
            study.measure(experiment)
        assert time.monotonic() - began == pytest.approx(12, rel=0.1)
        counts.append(good(tmp_path).groupby("experiment").round_id.nunique().to_dict())
    assert [each["steady"] for each in counts] == [8, 8]
    assert 8 < counts[0]["noisy"] < counts[1]["noisy"]
    assert good(tmp_path).query("experiment == 'noisy'").repetition.diff().dropna().eq(1).all()
    assert "The time is up" in capsys.readouterr().err


@pytest.mark.parametrize("emulated", [True, False])
def test_only_an_emulated_board_is_told_at_the_start_that_it_gets_no_answer(
    local, tmp_path, capsys, emulated
):
    inventory = inventory_with(local, tmp_path, {"local": {"emulated": emulated}})
    measure(on_local(local, tmp_path / "out", 3, inventory=inventory), NOISY)
    said = capsys.readouterr().err
    assert (said.startswith("local is emulated"), "To add more runs" in said) == (emulated, not emulated)


def test_it_ends_when_nothing_is_open(local, tmp_path, capsys):
    rows = measure(on_local(local, tmp_path, 600), STEADY)
    assert sbcvirt.summarize(rows).n.item() == 8
    assert "Every test that can run has enough runs" in capsys.readouterr().err
    assert len(measure(on_local(local, tmp_path, 600), STEADY)) == len(rows)


@pytest.mark.alone
def test_a_run_that_outlasts_the_budget_is_stopped_and_is_no_failure(local, tmp_path):
    began = time.monotonic()
    rows = measure(on_local(local, tmp_path, 4), probe("sleep 807"))
    assert time.monotonic() - began < 10
    assert (rows.gap_code.item(), [run["status"] for run in log(tmp_path)]) == ("out_of_time", ["skipped"])


def test_a_failing_test_is_given_up_and_the_others_go_on(local, tmp_path):
    study = on_local(local, tmp_path, 600)
    failing, steady = declare(study, probe("exit 3"), STEADY)
    assert "status 3" in study.measure(failing).gap.item()
    assert study.measure(steady).round_id.nunique() == 8
    assert sum(run["status"] == "failed" for run in log(tmp_path)) == 2


@pytest.mark.alone
def test_experiments_that_are_declared_later_keep_their_part(local, tmp_path):
    study = on_local(local, tmp_path, 6)
    study.check_experiments("first", "second")
    first, second = (measure(study, NOISY, name=name) for name in ("first", "second"))
    assert min(first.value.count(), second.value.count()) >= 2


@pytest.mark.alone
def test_the_pilots_size_is_stored_and_holds_for_every_later_run(local, tmp_path):
    def sizes(study, **options):
        return set(measure(study, SCALED, size="steps", **options).query("metric == 'took'").value)

    (size,) = sizes(on_local(local, tmp_path, 15))
    assert 700 <= size <= 5000
    assert sizes(on_local(local, tmp_path, 6), settings={"steps": 7}) == {size}
    runs = len(good(tmp_path))
    assert sizes(study_on(local, "local", tmp_path), repetitions=runs + 1) == {size}
    # Two campaigns' rates can be compared whatever their pilots chose. Their times cannot.
    found = sbcvirt.load(tmp_path).groupby("metric").sizes.agg(set).to_dict()
    assert found == {"rate": {"steps=auto"}, "took": {f"steps={size:.0f}"}}


def test_a_campaign_of_fixed_runs_keeps_its_size_and_takes_rounds(local, tmp_path):
    measure(study_on(local, "local", tmp_path), SCALED, size="steps", repetitions=3)
    rows = measure(on_local(local, tmp_path, 600), SCALED, size="steps").query("metric == 'took'")
    assert (set(rows.value), set(rows.sizes), rows.round_id.nunique()) == ({160}, {"steps=160"}, 5)


def test_repetitions_after_a_budget_count_a_round_once(local, tmp_path):
    measure(on_local(local, tmp_path, 600), STEADY)
    assert len(good(tmp_path)) > 8
    assert (
        sbcvirt.summarize(measure(study_on(local, "local", tmp_path), STEADY, repetitions=10)).n.item() == 10
    )


def test_a_test_that_will_not_fit_takes_no_time_from_the_others(local, tmp_path):
    study = on_local(local, tmp_path, 3)
    _, steady = declare(study, probe("sleep 807", seconds=lambda _: 807), STEADY)
    assert study.measure(steady).value.count() > 0


def test_the_plan_has_the_budget_as_its_time(local, tmp_path):
    declare(study := on_local(local, tmp_path, 60), STEADY, NOISY)
    assert study.plan().time.tolist() == ["30 s"] * 2


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        *[({"minutes": value}, "minutes must be a number above 0") for value in (0, "-1", "1,5", "nan", 1e6)],
        ({"minutes": 5, "repetitions": 3}, "cannot be combined with repetitions"),
        ({"minutes": 5, "profile": "paper"}, "cannot be combined with the paper profile"),
    ],
)
def test_a_wrong_budget_is_refused(parameters, message):
    with pytest.raises(SbcvirtError, match=message):
        Study("test", **parameters)


@pytest.mark.parametrize(
    ("parameters", "minutes"),
    [({}, 20), ({"minutes": "2.5 min"}, 2.5), ({"repetitions": 3}, None), ({"profile": "smoke"}, None)],
)
def test_the_default_budget_gives_way_to_what_the_user_asks_for(parameters, minutes):
    assert Study("test", default_minutes=20, **parameters)._choices.minutes == minutes


def test_several_studies_share_the_commands_minutes():
    assert notebook_parameters(("all",), (), minutes="60")["minutes"] == "10"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "step"}, "Did you mean 'steps'"),
        ({"size": "steps", "vary": {"steps": [1]}}, "one whole number"),
    ],
)
def test_a_size_that_cannot_be_scaled_is_refused(options, message):
    with pytest.raises(SbcvirtError, match=message):
        declare(Study("test"), SCALED, **options)


@pytest.mark.alone
def test_a_round_starts_each_system_once_in_a_shuffled_order_and_drops_what_is_narrow(lab, tmp_path):
    in_guests = f"case $SBCVIRT_FOLDER in /sbcvirt/*) {NOISY.command} ;; *) echo rate 100 ;; esac"
    uneven = Benchmark("uneven", in_guests, RATE)
    study = study_on(lab, "lab-debian", tmp_path, minutes=0.75)
    systems = ["native", "lxc", System("lxc", cpus=1)]
    for experiment in [
        *declare(study, STEADY, systems=systems),
        *declare(study, uneven, systems=systems[:2]),
    ]:
        study.measure(experiment)
    runs = good(tmp_path)
    runs["system"] = runs.platform + runs.factors.astype(str)
    assert runs.groupby(["round_id", "system"]).guest_start.nunique().eq(1).all()
    assert runs.groupby("guest_start").round_id.nunique().eq(1).all()
    assert runs.groupby("round_id").system.agg(lambda names: tuple(names.unique())).nunique() > 2
    firsts = runs[runs.factors.map(len) == 0].groupby(["round_id", "platform"]).experiment.first().unstack()
    assert firsts.native.equals(firsts.lxc) and firsts.native.nunique() == 2
    rounds = runs.groupby(["experiment", "system"]).round_id.nunique()
    assert rounds["steady"].tolist() == [8] * 3 and rounds["uneven"].min() > 8
    assert leftovers(lab["lab-debian"]) == []


def test_without_a_peer_the_network_is_measured_to_the_board_and_says_so(lab, tmp_path):
    inventory = inventory_with(lab, tmp_path, {"lab-debian": {"peer": None, "guest_addresses": None}})
    study = study_on(lab, "lab-debian", tmp_path / "out", inventory)
    systems = ["native", "lxc", "docker", "podman", System("lxc", network="macvlan")]
    options = {"settings": {"seconds": 1, "cpus": 1}, "needs_peer": False}
    rows = measure(study, "iperf3_cpu", systems, **options)
    assert "set `peer` in boards.toml" in rows.gap.dropna().item()
    assert (rows.value.count(), set(rows.link.dropna())) == (4, {"loopback"})
    addresses = {
        address for text in printed(tmp_path / "out") for address in text.split('"remote_host":')[1:]
    }
    assert {text.split('"')[1] for text in addresses} == {"127.0.0.1", "198.18.214.2", "198.18.213.1"}
    back = measure(study, "qperf", ["native", "lxc"], name="back", board_is="client", **options)
    assert back.value.between(1e-6, 0.1).all()
    # A paper's figure of a real link is never drawn from loopback.
    assert "has no peer" in measure(study, "iperf3", name="paper").gap.item()
    assert leftovers(lab["lab-debian"]) == []


def test_a_network_that_cannot_be_made_leaves_the_systems_other_tests(lab, tmp_path, monkeypatch):
    monkeypatch.setattr("sbcvirt.board.lan.in_use_script", lambda addresses: f"echo {addresses[0]}")
    study = study_on(lab, "lab-debian", tmp_path, minutes=5)
    (steady,) = declare(study, STEADY, systems=["lxc"])
    network = study.experiment("network", "qperf", systems=["lxc"], settings={"seconds": 1})
    assert study.measure(steady).round_id.nunique() == 8
    assert "Another host has the address" in study.measure(network).gap.item()


def test_a_test_can_work_in_the_guests_own_file_system(lab, tmp_path):
    kind = probe('[ ! -e mark ] && : >mark && echo value "$(stat -f -c %t . | grep -c 794c7630)"')
    own = [System(name, own_file_system=True) for name in ("lxc", "docker")]
    study = study_on(lab, "lab-debian", tmp_path, profile="paper")
    rows = measure(study, kind, [*own, "docker"], repetitions=2)
    assert rows.groupby("own_file_system").value.agg(list).to_dict() == {
        False: [0] * 2,
        True: [1] * 4,
    }


def test_a_start_is_timed_without_the_network_of_other_tests_so_that_any_resume_may_add_to_it(lab, tmp_path):
    study = study_on(lab, "lab-debian", tmp_path, minutes=0.4)
    study.experiment("network", "qperf", systems=["lxc"], settings={"seconds": 1})
    assert len(measure(study, "startup", ["lxc"], repetitions=2)) == 2 * 3
    assert good(tmp_path).groupby("guest_start").experiment.nunique().eq(1).all()
    assert len(measure(study_on(lab, "lab-debian", tmp_path), "startup", ["lxc"], repetitions=3)) == 3 * 3


def test_a_busybox_board_with_no_peer_has_network_and_kernel_results(lab, tmp_path):
    study = study_on(
        lab, "lab-busybox", tmp_path / "out", inventory_with(lab, tmp_path, {"lab-busybox": {"peer": None}})
    )
    for name, settings in {
        "iperf3": {"seconds": 1},
        "sysbench_threads": {},
        "dd_syscalls": {"calls": 1000},
    }.items():
        rows = measure(study, name, ["native", "lxc"], name=name, settings=settings, needs_peer=False)
        assert (rows.value > 0).tolist() == [True, True], rows.gap
    assert leftovers(lab["lab-busybox"]) == []


def test_dockers_daemons_are_its_fixed_cost(lab, tmp_path):
    rows = measure(study_on(lab, "lab-debian", tmp_path), "daemons", ["lxc", "docker"]).set_index("platform")
    assert rows.value["lxc"] == 0 and 30 < rows.value["docker"] / 2**20 < 500


@pytest.mark.slow
def test_a_vm_serves_several_tests_in_one_start_and_reaches_its_board(arm_board, tmp_path):
    inventory = inventory_with(arm_board, tmp_path, {arm_board.name: {"peer": None, "guest_addresses": None}})

    def run(**parameters):
        study = study_on(arm_board, arm_board.name, tmp_path / "out", inventory, **parameters)
        options = {"systems": ["kvm"], "settings": {"cpus": 1}}
        (steady,) = declare(study, STEADY, **options)
        options["settings"]["seconds"] = 1
        study.experiment("network", "iperf3", needs_peer=False, **options)
        return study.measure(steady)

    run(repetitions=1)  # which builds the VM's disks, and has no network
    run(minutes=2.5)
    rounds = good(tmp_path / "out").dropna(subset="round_id")
    assert rounds.groupby("guest_start").experiment.nunique().iloc[0] == 2
    assert set(sbcvirt.load(tmp_path / "out").link.dropna()) == {"loopback"}
    assert leftovers(arm_board) == []
