"""The notebook from the sample, from made-up tables, and live on the lab."""

import itertools

import numpy as np
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.benchmarks import find
from sbcvirt.notebook.declarations import declarations
from sbcvirt.support import resources
from tests.figures.marks import footnote, stamp, stamped_panels
from tests.helpers import cli, leftovers, log
from tests.studies.in_process import interval, run_cells, values_and_gaps

SAMPLE = resources.SAMPLE / "raho2015"
NAMES = {"native": "Native", "docker": "Docker", "kvm": "KVM", "dom0": "Xen Dom0", "xen": "Xen DomU"}
RECORDED = {"lab-debian": {"native", "docker"}, "lab-arm": {"native", "kvm", "dom0", "xen"}}
# The only gaps that the sample's figures may have, as (figure, board, platform's name).
GAPS = set()

UNIXBENCH = [
    "dhrystone",
    "whetstone",
    "execl",
    "pipe",
    "context_switch",
    "spawn",
    "shell1",
    "shell8",
    "syscall",
]
IOZONE = list(find("iozone").metrics)
# The share of the host's speed that each guest loses, where the paper found a loss or a gain.
AS_IN_THE_PAPER = {
    640: {"kvm": 0.04, "xen": 0.04},
    "spawn": {"docker": 0.035, "kvm": 0.025, "xen": 0.025},
    "context_switch": {"docker": 0.125, "kvm": -0.1, "xen": -0.1},
    **{test: {"kvm": -0.2, "xen": -0.2} for test in IOZONE},
    "write": {"kvm": 0.3, "xen": 0.3},
    32: {"docker": 0.235, "kvm": 0.355},
    "TCP_RR": {"dom0": 0.07, "docker": 0.195, "xen": 0.28, "kvm": 0.325},
    "UDP_RR": {"dom0": 0.05, "docker": 0.19, "xen": 0.24, "kvm": 0.29},
}


def made_up(losses=AS_IN_THE_PAPER, otherwise=None):
    """A board with all five systems, and a little noise."""
    noise, rows = np.random.default_rng(0), []

    def add(benchmark, metric, unit, value, case, **factors):
        for platform, repetition in itertools.product(NAMES, range(1, 4)):
            speed = (1 - losses.get(case, otherwise or {}).get(platform, 0)) * noise.normal(1, 0.001)
            result = value / speed if unit == "s" else value * speed
            rows.append(
                {"board": "made-up", "platform": platform, "benchmark": benchmark, "metric": metric}
                | {"unit": unit, "repetition": repetition, "value": result, "link_mbit": 100, **factors}
            )

    for tasks in (40, 640):
        add("hackbench", "time", "s", tasks / 10, tasks, tasks=tasks)
    for test in UNIXBENCH:
        add("unixbench", test, "1/s", 1000, test)
    for test, file, record in itertools.product(IOZONE, (4, 1024, 10240), (4, 64)):
        if record <= file:
            add("iozone", test, "MB/s", 10 * record, test, file_kib=file, record_kib=record)
    for size in (16, 32, 64, 128):
        add("netperf_sizes", "throughput", "Mbit/s", min(3 * size, 94), size, message_bytes=size)
    for test in ("TCP_RR", "UDP_RR"):
        add("netperf", "transactions", "1/s", 3000, test, test=test)
    return pd.DataFrame(rows).convert_dtypes()


def run_on(folder, rows, draw=False, **parameters):
    rows.to_csv(folder / "table.csv", index=False)
    return run_cells("raho2015", draw, data=str(folder / "table.csv"), **parameters)


def verdicts(run):
    return dict(enumerate(run[0]["study"].verdicts().verdict, 1))


def numbers(run, verdict):
    return [number for number, found in verdicts(run).items() if found == verdict]


def figure_files(*numbers):
    return [f"raho2015_fig{number:02d}.{kind}" for number in numbers for kind in ("pdf", "png")]


def check_figures(run, rows):
    """Compare all seven figures' marks with `summarize`, and return their gaps."""
    variables, figures = run
    # As frames of one run, the record lengths are averaged by other code than the notebook's.
    summary = sbcvirt.summarize(rows.assign(sample=rows.record_kib).drop(columns="record_kib"))
    summary["operation"] = summary.metric.str.replace("_", " ")
    gaps = set()
    for number, where, x in [
        (2, "benchmark == 'hackbench'", "tasks"),
        *((4 + n, f"file_kib == {kib}", "operation") for n, kib in enumerate((4, 1024, 10240))),
        (7, "benchmark == 'netperf_sizes'", "message_bytes"),
        (8, "metric == 'transactions'", "test"),
    ]:
        values, missing = values_and_gaps(figures[number, ""])
        wanted = summary.query(where).itertuples()
        assert values == {(r.board, NAMES[r.platform], getattr(r, x)): interval(r) for r in wanted}
        assert {place[:2] for place in values} == {(r.board, NAMES[r.platform]) for r in summary.itertuples()}
        gaps |= {(number, *place[:2]) for place in missing}
    for board, own in summary[summary.metric.isin(list(variables["tests"]))].groupby("board"):
        values, missing = values_and_gaps(figures.get((3, board), figures[3, ""]))
        assert len(values) == 9 * summary[summary.board == board].platform.nunique()
        assert values == {
            (variables["tests"][r.metric], NAMES[r.platform], NAMES[r.platform]): interval(r)
            for r in own.itertuples()
        }
        gaps |= {(3, board, place[1]) for place in missing}
    return gaps


def test_the_samples_figures_show_what_summarize_gives():
    run, rows = run_cells("raho2015"), sbcvirt.load(SAMPLE)
    assert rows.groupby("board").platform.agg(set).to_dict() == RECORDED
    assert check_figures(run, rows) == GAPS
    figures = run[1]
    assert [stamped_panels(figures[number, ""]) for number in (2, 4, 5, 6, 7, 8)] == [["lab-arm"]] * 6
    assert (stamp(figures[3, ""]), stamp(figures[3, "lab-arm"])) == ("", "EMULATED")
    assert "a stand-in for UnixBench" in figures[3, ""].get_suptitle()
    assert "Settings on lab-arm: groups=1 2, " in footnote(figures[2, ""])
    assert {3, 4, 5} <= set(numbers(run, "not measured"))


def test_every_claim_can_hold_and_the_papers_numbers_stand_beside_ours(tmp_path):
    run = run_on(tmp_path, made_up())
    assert numbers(run, "holds") == list(range(1, 11))
    for figure, rows, column, printed in [(3, "scores", "metric", 7), (8, "exchanges", "test", 8)]:
        table = run[0]["beside_the_paper"](figure, run[0][rows], column).cells.query("paper != ''")
        agreeing = np.isclose(table.paper.astype(float), table.change_percent.astype(float), atol=0.3)
        # Nothing is lost on the pipe and shell tests in the made-up rows.
        assert (len(table), set(table.case[~agreeing]) <= {"pipe", "shell1", "shell8"}) == (printed, True)
    speeds = run[0]["speeds"].query("platform == 'native'").groupby("file_kib").value.mean()
    assert speeds.to_dict() == pytest.approx({4: 40, 1024: 340, 10240: 340}, rel=0.01)


def test_every_claim_can_fail(tmp_path):
    rows = made_up({}, {"docker": 0.6, "dom0": 0.6, "kvm": 0.7, "xen": 0.7})
    assert numbers(run_on(tmp_path, rows), "fails") == list(range(1, 11))


def test_each_system_is_judged_by_its_own_number(tmp_path):
    swapped = AS_IN_THE_PAPER | {32: {"docker": 0.355, "kvm": 0.235}}
    run = run_on(tmp_path, made_up(swapped), experiments="tcp_stream")
    assert (numbers(run, "holds"), numbers(run, "fails")) == ([7], [8])


def test_one_boot_is_not_enough_for_a_claim_that_names_the_other(tmp_path):
    run = run_on(tmp_path, made_up(), platforms="native,kvm,docker")
    assert (numbers(run, "holds"), len(numbers(run, "inconclusive"))) == ([8], 9)


def test_a_stand_in_another_link_and_further_systems_decide_nothing(tmp_path):
    rows = made_up().assign(link_mbit=1000).replace({"benchmark": {"unixbench": "unix_loops"}})
    slow = rows[rows.platform == "docker"].assign(value=1.0)
    further = [
        slow.assign(inside="kvm"),
        slow.assign(platform="podman"),
        slow.assign(platform="kvm", vhost=True),
    ]
    run = run_on(tmp_path, pd.concat([rows, *further]))
    assert (numbers(run, "not measured"), numbers(run, "holds")) == ([3, 4, 5, 7], [1, 2, 6, 8, 9, 10])


def test_emulated_data_decides_no_claim(tmp_path):
    assert len(numbers(run_on(tmp_path, made_up().assign(origin="emulated")), "not measured")) == 10


def test_nothing_but_gaps_still_draws_and_then_fails(tmp_path):
    rows = (
        made_up()
        .query("platform == 'native'")
        .drop(columns=["tasks", "file_kib", "record_kib", "message_bytes"])
    )
    with pytest.raises(sbcvirt.SbcvirtError, match="No tool"):
        run_on(tmp_path, rows.assign(value=None, gap="No tool.").drop_duplicates(), True, out=str(tmp_path))
    assert sorted(file.name for file in (tmp_path / "figures").iterdir()) == figure_files(*range(2, 9))


def declared(**parameters):
    return declarations(resources.NOTEBOOKS / "raho2015.ipynb", parameters).experiments.declared


def test_the_paper_profile_and_the_future_work_are_declared():
    paper = declared(profile="paper")
    assert {(e.settings["cpus"], e.settings["memory_mib"], e.repetitions) for e in paper.values()} == {
        (1, 1024, 10)
    }
    systems = [str(configuration) for configuration in paper["iozone"].configurations()]
    assert systems == ["native", "kvm huge_pages=512", "docker", "dom0", "xen"]

    more = declared(cpus="2", guests="3", vhost="true", inside="kvm", uncached="True", huge_pages="true")
    assert {(e.settings["cpus"], e.settings["guests"]) for e in more.values()} == {(2, 3)}
    assert {"direct": True, "disk_cache": "none"}.items() <= more["iozone_uncached"].settings.items()
    systems = {str(configuration) for configuration in more["tcp_stream"].configurations()}
    assert {"kvm huge_pages=768 network=bridge vhost=True", "docker inside=kvm"} <= systems


@pytest.mark.parametrize(
    ("parameters", "advice"),
    [({"vhost": "maybe"}, "True or False"), ({"cpus": "0"}, "from 1 up"), ({"inside": "vm"}, "kvm")],
)
def test_a_bad_parameter_is_refused(parameters, advice):
    with pytest.raises(sbcvirt.SbcvirtError, match=advice):
        declared(**parameters)


def test_smoke_in_docker(lab, tmp_path):
    done = cli(
        *("run", "raho2015", "--inventory", lab.inventory, "--board", "lab-debian", "--profile", "smoke"),
        *("--platform", "native,docker", "--repetitions", 1, "--out", tmp_path),
    )
    assert done.returncode == 0, done.stderr
    runs = [run for run in log(tmp_path) if run["experiment"] != "unixbench"]
    assert [run["reason"] for run in runs if run["status"] != "ok"] == []
    assert len(runs) == 2 * 6
    assert sorted(file.name for file in (tmp_path / "figures").iterdir()) == figure_files(*range(2, 9))
    assert len(pd.read_csv(tmp_path / "claims.csv")) == 10
    rows = sbcvirt.load(tmp_path).query("platform == 'docker'")
    assert rows.groupby("benchmark").size().to_dict() == {
        "hackbench": 2,
        "unix_loops": 9,
        "iozone": 3 * 13,
        "netperf_sizes": 2,
        "netperf": 2 * 2,
    }
    assert list(rows.message_bytes.dropna()) == [32, 64]
    assert leftovers(lab["lab-debian"]) == leftovers(lab["lab-peer"]) == []
