"""The notebook from the sample, from made-up tables, and live on the lab."""

import itertools

import nbformat
import numpy as np
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.benchmarks import find
from sbcvirt.notebook.declarations import declarations
from sbcvirt.study.parameters import assigned
from sbcvirt.support import resources
from tests.figures.marks import changes, footnote, printed, stamp
from tests.helpers import CHECKOUT, cli, leftovers, log
from tests.studies.in_process import assert_like_summarize, run_cells, values_and_gaps

NOTEBOOK = resources.NOTEBOOKS / "raho2015.ipynb"
SAMPLE = resources.SAMPLE / "raho2015"
NAMES = {"native": "Native", "docker": "Docker", "kvm": "KVM", "dom0": "Xen Dom0", "xen": "Xen DomU"}
NETWORKS = {"docker": "nat", "kvm": "bridge", "xen": "bridge"}
CLAIMS = list(range(1, 12))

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
    16: {"docker": 0.2, "kvm": 0.3, "xen": 0.065},
    32: {"docker": 0.235, "kvm": 0.355},
    "TCP_RR": {"dom0": 0.07, "docker": 0.195, "xen": 0.28, "kvm": 0.325},
    "UDP_RR": {"dom0": 0.05, "docker": 0.19, "xen": 0.24, "kvm": 0.29},
}


def made_up(losses=AS_IN_THE_PAPER, otherwise=None):
    """A board with all five systems, and a little noise."""
    noise, rows = np.random.default_rng(0), []

    def add(benchmark, metric, unit, value, case, **factors):
        for platform, repetition in itertools.product(NAMES, range(1, 5)):
            speed = (1 - losses.get(case, otherwise or {}).get(platform, 0)) * noise.normal(1, 0.001)
            result = value / speed if unit == "s" else value * speed
            rows.append(
                {"board": "made-up", "platform": platform, "benchmark": benchmark, "metric": metric}
                | {"unit": unit, "repetition": repetition, "value": result, "link_mbit": 100, **factors}
                | {"network": NETWORKS.get(platform) if benchmark.startswith("netperf") else None}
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
    table = run[0]["study"].verdicts()
    return {int(row.id.removeprefix("raho2015-")): row.verdict for row in table.itertuples()}


def numbers(run, verdict):
    return [number for number, found in verdicts(run).items() if found == verdict]


def figure_files(*numbers):
    names = [number if isinstance(number, str) else f"fig{number:02d}" for number in numbers]
    return [f"raho2015_{name}.{kind}" for name in names for kind in ("pdf", "png")]


def summary_of(rows):
    """Treat the record lengths as frames of one run, so that code outside the notebook averages them."""
    return sbcvirt.summarize(rows.assign(sample=rows.record_kib).drop(columns="record_kib"))


def with_sd(row, scale=1):
    return pytest.approx((row.mean * scale, (row.mean - row.sd) * scale, (row.mean + row.sd) * scale))


@pytest.fixture(scope="module")
def from_sample():
    return run_cells("raho2015")


@pytest.fixture(scope="module")
def complete(tmp_path_factory):
    return run_on(tmp_path_factory.mktemp("complete"), made_up(), draw=True)


@pytest.mark.parametrize(
    ("number", "where", "x", "scale"),
    [
        (2, "benchmark == 'hackbench'", "tasks", 1),
        *((4 + n, f"file_kib == {kib}", "operation", 1e-3) for n, kib in enumerate((4, 1024, 10240))),
        (7, "benchmark == 'netperf_sizes'", "message_bytes", 1),
        (8, "metric == 'transactions'", "test", 1),
    ],
)
def test_each_figure_shows_the_mean_and_sd_that_summarize_gives(from_sample, number, where, x, scale):
    summary = summary_of(sbcvirt.load(SAMPLE)).query(f"board == 'lab-debian' and {where}")
    summary = summary.assign(operation=summary.metric.str.replace("_", " "))
    expected = {(r.board, NAMES[r.platform], getattr(r, x)): with_sd(r, scale) for r in summary.itertuples()}
    assert len(expected) >= 4
    assert values_and_gaps(from_sample[1][number, ""]) == (expected, set())
    assert "measured on a stand-in" in footnote(from_sample[1][number, ""])


def test_unixbench_is_drawn_as_a_share_of_the_fastest_and_its_stand_in_is_named(from_sample):
    variables, figures = from_sample
    summary = summary_of(sbcvirt.load(SAMPLE)).query("board == 'lab-debian' and benchmark == 'unix_loops'")
    fastest = summary.groupby("metric")["mean"].max()
    panel = "unix_loops, a substitute for UnixBench, on lab-debian"
    assert len(summary) == 18
    assert values_and_gaps(figures[3, ""])[0] == {
        (panel, NAMES[r.platform], variables["titles"][r.metric]): with_sd(r, 100 / fastest[r.metric])
        for r in summary.itertuples()
    }


def test_the_samples_emulated_board_is_in_the_appendix_and_nothing_decides_a_claim(from_sample):
    variables, _ = from_sample
    table = variables["study"]._figures._kept
    assert {name: stamp(kept.figure) for name, kept in table.items() if kept.appendix} == {
        f"raho2015_fig{number:02d}_emulated": "EMULATED" for number in range(2, 9)
    }
    assert set(variables["by_hand"].board) == {"lab-debian"}
    assert numbers(from_sample, "not measured") == CLAIMS


def test_the_plain_pandas_steps_give_what_summarize_does(from_sample):
    variables, _ = from_sample
    assert not variables["by_run"].kept.all()
    assert_like_summarize(variables["by_hand"], variables["times"].query("board == 'lab-debian'"), "iqr")


def test_the_papers_losses_and_ties_are_drawn(from_sample):
    variables, _ = from_sample
    ax, in_text = variables["ax"], variables["in_text"].query("platform != 'native'")
    tests, systems = ([tick.get_text() for tick in axis.get_ticklabels()] for axis in (ax.yaxis, ax.xaxis))
    drawn = {(tests[int(y)], systems[int(x)]): t.get_text() for t in ax.texts for x, y in [t.get_position()]}
    assert len(drawn) == len(in_text)
    assert (in_text.tie.isna() == in_text.change_percent.notna()).all()
    assert [drawn["TCP stream, 32 bytes", name] for name in systems] == ["23.5%", "35.5%", "=", "="]
    assert [drawn["hackbench, 640 tasks", name] for name in systems] == ["≈", "5%", "≈", "5%"]


def test_every_claim_can_hold_and_names_its_figure(complete):
    assert numbers(complete, "holds") == CLAIMS
    figures = complete[0]["study"].verdicts().figures
    assert list(figures) == [f"raho2015_fig{number:02d}" for number in (2, 2, 3, 3, 3, 6, 7, 7, 8, 8, 7)]


def test_the_papers_numbers_stand_beside_ours(complete):
    figures = complete[1]
    assert {number: printed(figures[number, ""]) for number in (2, 3, 7, 8)} == {
        2: [5],
        3: [-12.5, -3.5, -3, -2.5, -2],
        7: [-35.5, -23.5, -6.5],
        8: [-32.5, -29, -28, -24, -19.5, -19, -7, -5],
    }
    assert sorted(changes(figures[8, ""]).y) == pytest.approx(printed(figures[8, ""]), abs=0.3)


@pytest.mark.parametrize("trim", ["none", "warmup:1"])
def test_the_report_agrees_with_the_notebook_and_averages_none_of_the_papers_numbers(tmp_path, trim):
    variables, _ = run_on(tmp_path, made_up(), trim=trim)
    study = variables["study"]
    findings = study._conclusions.findings(trim, pd.DataFrame())
    assert set(findings.overheads.board) == {"made-up"}
    for resource, tables in {
        "CPU": [variables["times"], variables["scores"]],
        "file cache": [variables["speeds"]["on"]],
        "network": [variables["throughput"], variables["exchanges"]],
    }.items():
        reported = findings.overheads[findings.overheads.resource == resource]
        own = pd.concat(map(study.compare, tables))
        assert sorted(reported.overhead_percent) == pytest.approx(sorted(own.overhead_percent))
        counts = pd.concat(map(study.summarize, tables)).n
        assert set(reported.n) == set(counts) == {4 if trim == "none" else 3}
    (conclusion,) = findings.conclusions.itertuples()
    assert "Docker does slightly better on CPU work" in conclusion.text
    assert "35.5% slower in KVM" in conclusion.worst_cases[0]


def test_every_claim_can_fail(tmp_path):
    rows = made_up({}, {"docker": 0.6, "dom0": 0.6, "kvm": 0.7, "xen": 0.7})
    assert numbers(run_on(tmp_path, rows), "fails") == CLAIMS


def test_a_faster_guest_does_not_refute_a_claim_that_it_costs_little(tmp_path):
    rows = made_up({}, dict.fromkeys(["docker", "dom0", "kvm", "xen"], -0.2))
    assert {1, 2, 3, 7} <= set(numbers(run_on(tmp_path, rows), "holds"))


@pytest.mark.parametrize(
    ("losses", "verdict"),
    [
        (AS_IN_THE_PAPER | {32: {"xen": 0.01}}, "holds"),  # all fill the link at 32 bytes
        (AS_IN_THE_PAPER | {16: {"kvm": 0.3, "xen": 0.1}}, "fails"),  # Docker is ahead at 16
        (AS_IN_THE_PAPER | {32: {"xen": 0.4}}, "fails"),  # only Xen falls short of the link at 32
    ],
)
def test_xen_must_lead_both_others_wherever_they_do_not_fill_the_link(tmp_path, losses, verdict):
    rows = made_up(losses).query("benchmark == 'netperf_sizes'")
    tiny = rows[rows.message_bytes == 16].assign(message_bytes=2, value=6.0)
    assert verdicts(run_on(tmp_path, pd.concat([rows, tiny])))[11] == verdict


def test_each_system_is_judged_by_its_own_number(tmp_path):
    swapped = AS_IN_THE_PAPER | {32: {"docker": 0.355, "kvm": 0.235}}
    run = run_on(tmp_path, made_up(swapped), experiments="tcp_stream")
    assert (numbers(run, "holds"), numbers(run, "fails")) == ([7, 11], [8])


def test_one_boot_is_not_enough_for_a_claim_that_names_the_other(tmp_path):
    run = run_on(tmp_path, made_up(), platforms="native,kvm,docker")
    assert (numbers(run, "holds"), numbers(run, "not measured"), numbers(run, "fails")) == ([8], [11], [])


def test_a_stand_in_another_link_and_further_systems_decide_nothing(tmp_path):
    rows = made_up().assign(link_mbit=1000).replace({"benchmark": {"unixbench": "unix_loops"}})
    slow = rows[rows.platform == "docker"].assign(value=1.0)
    further = [
        slow.assign(inside="kvm"),
        slow.assign(platform="podman"),
        slow.assign(platform="kvm", vhost=True),
    ]
    run = run_on(tmp_path, pd.concat([rows, *further]), draw=True)
    assert (numbers(run, "not measured"), numbers(run, "holds")) == ([3, 4, 5, 7, 8], [1, 2, 6, 9, 10, 11])


def test_emulated_data_decides_no_claim(tmp_path):
    assert numbers(run_on(tmp_path, made_up().assign(origin="emulated")), "not measured") == CLAIMS


def test_the_xen_boot_alone_is_drawn(tmp_path):
    run = run_on(tmp_path, made_up(), draw=True, platforms="dom0,xen")
    assert numbers(run, "not measured") == CLAIMS
    assert len(values_and_gaps(run[1][3, ""])[0]) == 2 * len(UNIXBENCH)


def test_other_sizes_and_a_second_board_get_their_own_figures(tmp_path):
    rows = made_up().replace({"file_kib": {10240: 100}, "tasks": {640: 120}, "message_bytes": {32: 48}})
    run = run_on(tmp_path, pd.concat([rows, rows.assign(board="second")]), draw=True)
    assert {(3, ""), (3, "second"), ("file_100kib", "")} <= run[1].keys()
    assert (6, "") not in run[1]
    assert numbers(run, "not measured") == [2, 6, 8]


def test_docker_in_its_union_file_system_takes_the_place_of_docker_in_a_volume(tmp_path):
    rows = made_up({}, {"docker": -0.5}).query("benchmark == 'iozone'")
    union = rows[rows.platform == "docker"].assign(own_file_system=True, value=lambda own: own.value / 3)
    assert verdicts(run_on(tmp_path, rows))[6] == "fails"
    run = run_on(tmp_path, pd.concat([rows, union]), draw=True)
    assert verdicts(run)[6] == "holds"
    assert values_and_gaps(run[1][6, ""])[0]["made-up", "Docker", "read"][0] == pytest.approx(0.17, rel=0.01)
    assert "union file system on made-up" in run[0]["study"].caption(6)


def test_nothing_but_gaps_still_draws_and_then_fails(tmp_path):
    rows = (
        made_up()
        .query("platform == 'native'")
        .drop(columns=["tasks", "file_kib", "record_kib", "message_bytes"])
    )
    with pytest.raises(sbcvirt.SbcvirtError, match="No tool"):
        run_on(tmp_path, rows.assign(value=None, gap="No tool.").drop_duplicates(), True, out=str(tmp_path))
    assert sorted(file.name for file in (tmp_path / "figures").iterdir()) == figure_files(
        *range(2, 9), "published"
    )


def declared(**parameters):
    return declarations(NOTEBOOK, parameters).experiments.declared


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


def test_only_dockers_iozone_moves_to_the_union_file_system():
    moved = {
        (name, str(configuration))
        for name, experiment in declared(own_file_system="true", uncached=True, inside="kvm").items()
        for configuration in experiment.configurations()
        if configuration.declared.get("own_file_system")
    }
    dockers = ["docker own_file_system=True", "docker inside=kvm own_file_system=True"]
    assert moved == set(itertools.product(["iozone", "iozone_uncached"], dockers))


def test_the_protocol_can_be_swept():
    swept = declared(
        **{"groups": "1,3", "messages": 7, "message_bytes": "50", "unixbench_tests": "pipe,syscall"},
        **{"iterations": 2, "loop_seconds": "0.5", "files_kib": [100, 2048], "records_kib": 4},
        **{"stream_bytes": "8 48", "seconds": "3", "request_bytes": 10, "response_bytes": 20},
    )
    for name, settings in {
        "hackbench": {"groups": "1 3", "messages": 7, "message_bytes": 50},
        "unixbench": {"tests": "pipe syscall", "iterations": 2},
        "unix_loops": {"seconds": 0.5},
        "iozone": {"files_kib": "100 2048", "records_kib": "4"},
        "tcp_stream": {"message_sizes": "8 48", "seconds": 3},
        "request_response": {"seconds": 3, "request_bytes": 10, "response_bytes": 20},
    }.items():
        assert settings.items() <= swept[name].settings.items()


def test_no_later_cell_assigns_to_a_parameter_and_the_outputs_hold_no_path():
    first, *later = (cell for cell in nbformat.read(NOTEBOOK, 4).cells if cell.cell_type == "code")
    assert "parameters" in first.metadata.tags
    assert [name for cell in later for name in assigned(cell.source) & assigned(first.source)] == []
    assert str(CHECKOUT) not in NOTEBOOK.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("parameters", "advice"),
    [
        ({"vhost": "maybe"}, "value of vhost"),
        ({"cpus": "0"}, "from 1 up"),
        ({"inside": "vm"}, "kvm"),
        ({"files_kib": "4,1M"}, "files_kib must be a whole number"),
    ],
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
    assert sorted(file.name for file in (tmp_path / "figures").iterdir()) == figure_files(
        *range(2, 9), "published"
    )
    assert len(pd.read_csv(tmp_path / "claims.csv")) == len(CLAIMS)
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


def test_iozone_in_dockers_union_file_system_joins_an_earlier_campaign(lab, tmp_path):
    arguments = (
        *("run", "raho2015", "--inventory", lab.inventory, "--board", "lab-debian", "--profile", "smoke"),
        *(
            "--platform",
            "native,docker",
            "--repetitions",
            1,
            "--out",
            tmp_path,
            "-p",
            "experiments",
            "iozone",
        ),
    )
    for more in [(), ("-p", "own_file_system", "True")]:
        done = cli(*arguments, *more)
        assert done.returncode == 0, done.stderr
    assert [run["status"] for run in log(tmp_path)] == ["ok"] * 3
    assert sbcvirt.load(tmp_path).query("platform == 'docker'").own_file_system.sum() == 3 * 13
    assert "union file system on lab-debian" in run_cells("raho2015", data=str(tmp_path))[0]["study"].caption(
        6
    )
    assert leftovers(lab["lab-debian"]) == []
