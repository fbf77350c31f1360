"""The notebook as users run it: from the sample, from made-up tables, and live on the lab."""

import itertools
import json
import shutil
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import sbcvirt
from sbcvirt.campaign.store import Campaign
from sbcvirt.output.folder import OutputFolder
from sbcvirt.study.outputs import save_figure
from sbcvirt.support import resources
from tests.figures.marks import changes, footnote, marks, printed
from tests.helpers import BIN, CHECKOUT, cli, leftovers, log
from tests.studies.in_process import assert_like_summarize, run_cells

NOTEBOOK = resources.NOTEBOOKS / "noronha2018.ipynb"
SAMPLE = resources.SAMPLE / "noronha2018"
BOARDS = ["lab-1core", "lab-busybox", "lab-debian", "lab-halfcore"]
SERIES = {"": "Native", "lxc": "LXC", "lxcbridge": "LXC, veth bridge", "lxcmacvlan": "LXC, macvlan"}
# The only gaps that the sample may have: 16 sysbench instances do not fit 128 MB.
GAPS = {(2, "lab-busybox", "Native", 16), (2, "lab-busybox", "LXC", 16)}


def run_here(draw=False, **parameters):
    return run_cells("noronha2018", draw, **parameters)


def verdicts(variables):
    return list(variables["study"].verdicts().verdict)


@pytest.fixture(scope="module")
def from_sample():
    return run_here(draw=True)


@pytest.mark.parametrize(
    ("number", "where", "panel", "x", "scale"),
    [
        (2, "benchmark == 'sysbench' and metric == 'time'", ["board"], "instances", 1),
        (3, "metric == 'linpack'", ["board"], "instances", 1e-3),
        ("wall_clock", "metric == 'linpack_wall'", ["board"], "instances", 1e-3),
        (5, "benchmark == 'nuttcp'", ["direction"], "board", 1),
        (6, "metric == 'round_trip'", ["test"], "board", 1e6),
        *(
            (7 + n, f"benchmark == 'iperf3' and board == '{b}'", ["direction"], "instances", 1)
            for n, b in enumerate(BOARDS)
        ),
    ],
)
def test_each_figure_shows_what_summarize_gives(from_sample, number, where, panel, x, scale):
    summary = sbcvirt.summarize(sbcvirt.load(SAMPLE)).query(where)
    expected = {
        (
            ", ".join(row[name] for name in panel),
            SERIES[
                (row["platform"] + ("" if pd.isna(row["network"]) else row["network"])).removeprefix("native")
            ],
            row[x],
        ): pytest.approx((row["mean"] * scale, row["ci_low"] * scale, row["ci_high"] * scale))
        for row in summary.to_dict("records")
    }
    drawn = marks(from_sample[1][number, ""])
    assert len(expected) >= 18
    assert {
        (m.panel, m.series, m.x): (m.y, m.low, m.high) for m in drawn[drawn.gap == ""].itertuples()
    } == expected
    gaps = {(number, m.panel, m.series, m.x) for m in drawn[drawn.gap != ""].itertuples()}
    assert gaps == {gap for gap in GAPS if gap[0] == number}
    assert "measured on a stand-in" in footnote(from_sample[1][number, ""])
    assert (summary.n >= 4).all()  # A few of the 5 runs were tainted by other load.


def test_the_plain_pandas_steps_give_what_summarize_does(from_sample):
    variables, _ = from_sample
    assert not variables["by_run"].kept.all()
    assert_like_summarize(variables["by_hand"], variables["times"], "iqr")


def test_the_change_from_native_stands_beside_the_papers(from_sample):
    variables, figures = from_sample
    expected = sbcvirt.compare(variables["times"]).change_percent
    assert sorted(changes(figures[2, ""]).y) == pytest.approx(sorted(expected))
    assert (printed(figures[2, ""]), printed(figures[9, ""])) == ([4], [-15, -7])
    assert len(marks(figures["published", ""])) == 32


def test_the_report_agrees_with_the_notebook():
    variables, _ = run_here(experiments="stream", trim="warmup:1")
    study, rows = variables["study"], variables["bandwidth"]
    told = study._conclusions.findings(study.trim, pd.DataFrame()).overheads.query("origin == 'measured'")
    assert sorted(told.overhead_percent) == pytest.approx(sorted(variables["changes"].overhead_percent))
    assert sorted(told.n) == sorted(study.summarize(rows[rows.platform == "lxc"]).n) and set(told.n) == {4}


def test_the_stand_ins_are_shown_and_decide_nothing(from_sample):
    table = from_sample[0]["study"].verdicts().set_index("id")
    assert set(table.verdict) == {"not measured"}
    assert "lab-debian: holds" in table.stand_in["noronha2018-4"]
    assert table.observed["noronha2018-4"] and table.figures["noronha2018-4"] == "noronha2018_fig05"


def test_the_samples_values_can_be_rebuilt_from_its_raw_output():
    campaign = Campaign(SAMPLE)
    raw = {entry["run_id"]: entry["outputs"] for entry in campaign.raw()}
    good = [run for run in campaign.runs if run.status == "ok"]
    assert len(good) > 1000
    for run in good:
        parsers = sbcvirt.benchmarks.BENCHMARKS
        again = [
            m.value for o in raw[run.run_id] for m in parsers[o["benchmark"]].parse(o["stdout"] + o["stderr"])
        ]
        assert again == [each.value for each in run.values]


def made_up(path, cost, growth):
    """A board whose guests lose `cost[platform]` of their speed, with a little noise."""
    noise, rows = np.random.default_rng(0), []

    def add(benchmark, metric, unit, value, systems, **factors):
        for (platform, network), repetition in itertools.product(systems, range(1, 6)):
            loss = cost.get((benchmark, network), cost.get(network or platform, 0))
            speed = (1 - loss) * noise.normal(1, 0.001)
            rows.append(
                {
                    "board": "made-up",
                    "platform": platform,
                    "network": network,
                    "benchmark": benchmark,
                    "metric": metric,
                }
                | {
                    "unit": unit,
                    "repetition": repetition,
                    "value": value / speed if unit == "s" else value * speed,
                }
                | {"cores": 1, "link_mbit": 1000, **factors}
            )

    plain, wired = (
        [("native", None), ("lxc", None)],
        [("native", None), ("lxc", "bridge"), ("lxc", "macvlan")],
    )
    for instances in (1, 2, 4):
        add("sysbench", "time", "s", instances**growth, plain, instances=instances)
        add("linpack", "linpack", "MFLOPS", 100, plain, instances=instances)
        add("iperf3", "throughput", "Mbit/s", 400, wired, instances=instances, direction="receive")
    add("nuttcp", "throughput", "Mbit/s", 400, wired, direction="receive")
    add("netperf", "round_trip", "s", 0.001, wired, test="TCP_RR")
    add("stream", "copy", "MB/s", 200, plain, suite="stream")
    pd.DataFrame(rows).to_csv(path, index=False)
    return str(path)


@pytest.mark.parametrize(
    ("cost", "growth", "verdict"),
    [({"lxc": 0.01, ("iperf3", "bridge"): 0.1}, 1, "holds"), ({"lxc": 0.2, "macvlan": 0.2}, 1.5, "fails")],
)
def test_every_claim_can_hold_and_can_fail(tmp_path, cost, growth, verdict):
    assert verdicts(run_here(data=made_up(tmp_path / "table.csv", cost, growth))[0]) == [verdict] * 8


def test_a_faster_guest_and_a_loss_in_one_direction_do_not_refute_the_paper(tmp_path):
    rows = pd.read_csv(path := made_up(tmp_path / "table.csv", {"lxc": -0.2}, 1))
    sent = rows[rows.benchmark == "iperf3"].assign(direction="transmit")
    sent.loc[sent.network == "bridge", "value"] *= 0.9
    pd.concat([rows, sent]).to_csv(path, index=False)
    found = dict(enumerate(verdicts(run_here(data=path)[0]), 1))
    assert (found[3], found[7]) == ("holds", "holds")


def test_the_protocol_can_be_swept():
    variables, _ = run_here(instances="1,3", seconds="7", events=12)
    assert variables["sysbench"].vary == {"instances": [1, 3]}
    assert (variables["sysbench"].settings["events"], variables["iperf3"].settings["seconds"]) == (12, 7)


def test_a_system_with_no_data_keeps_a_claim_from_holding_and_other_platforms_do_not_count(tmp_path):
    rows = pd.read_csv(path := made_up(tmp_path / "table.csv", {}, 1))
    skipped = (rows.network == "bridge") | ((rows.benchmark == "stream") & (rows.platform == "lxc"))
    slow_vm = rows[(rows.platform == "lxc") & (rows.unit == "s")].assign(platform="kvm", value=99.0)
    rows = rows.assign(value=rows.value.mask(skipped), gap=skipped.map({True: "Skipped.", False: None}))
    pd.concat([rows, slow_vm]).to_csv(path, index=False)
    variables, _ = run_here(data=path)
    found = dict(enumerate(verdicts(variables), 1))
    assert [found[n] for n in (1, 5, 6, 8)] == ["holds", "not measured", "inconclusive", "not measured"]
    assert "200 (no data)" in list(variables["cells"]["copy"])


def test_a_grid_with_more_in_it_still_gets_to_the_end(tmp_path):
    rows = sbcvirt.load(SAMPLE).query("board == 'lab-debian'")
    doubled = rows[rows.benchmark == "perf"]
    wider = [doubled.assign(pmu=name, run_id=doubled.run_id + name) for name in ("big", "little")]
    pd.concat([rows.drop(doubled.index), *wider]).to_csv(tmp_path / "table.csv", index=False)
    variables, _ = run_here(draw=True, data=str(tmp_path / "table.csv"))
    assert variables["study"].verdicts().stand_in[7] == "lab-debian: inconclusive"


def test_nothing_but_gaps_still_draws_and_then_fails(tmp_path):
    pd.read_csv(path := made_up(tmp_path / "t.csv", {}, 1)).assign(value=None, gap="No tool.").to_csv(
        path, index=False
    )
    with pytest.raises(sbcvirt.SbcvirtError, match="No tool"):
        run_here(draw=True, data=path, out=str(tmp_path))
    assert sorted(file.name for file in (tmp_path / "figures").iterdir()) == figure_files(
        2, 3, 5, 6, 7, "memory", "published"
    )


def test_figures_of_an_earlier_run_do_not_stay(tmp_path):
    for study in ("noronha2018", "other"):
        save_figure(OutputFolder(tmp_path), study, f"{study}_fig10", "", Figure())
    run_here(draw=True, experiments="netperf", out=str(tmp_path))
    assert sorted(file.name for file in (tmp_path / "figures").iterdir()) == [
        *figure_files(6, "published"),
        "other_fig10.pdf",
        "other_fig10.png",
    ]
    assert set(pd.read_csv(tmp_path / "summary.csv").origin) == {"measured"}


def test_emulated_data_decides_no_claim(tmp_path):
    path = made_up(tmp_path / "table.csv", {}, 1)
    pd.read_csv(path).assign(origin="emulated").to_csv(path, index=False)
    assert verdicts(run_here(data=path)[0]) == ["not measured"] * 8


@pytest.mark.parametrize(
    ("parameters", "measured"),
    [({"experiments": "stream,netperf", "trim": "minmax"}, [6, 8]), ({"platforms": "lxc"}, [2, 5])],
)
def test_part_of_the_study_leaves_the_other_claims_not_measured(parameters, measured):
    found = run_here(**parameters)[0]["study"].verdicts().observed
    assert [number for number, observed in enumerate(found, 1) if observed] == measured


def test_nbval_fails_when_one_recorded_value_changes(tmp_path):
    # Leave out the raw output, because sbcvirt would correct the value from it.
    changed = shutil.copytree(SAMPLE, tmp_path / "sample", ignore=shutil.ignore_patterns("raw.*"))
    runs = log(changed)
    counted = (run for run in runs if run["experiment"] == "netperf" and "tainted" not in run["health"])
    next(counted)["values"][1][-1] *= 1.5
    (changed / "runs.jsonl").write_text("".join(json.dumps(run) + "\n" for run in runs), encoding="utf-8")
    notebook = nbformat.read(NOTEBOOK, 4)
    cell = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    cell.source += f"\ndata = {str(changed)!r}"
    nbformat.write(notebook, tmp_path / "copy.ipynb")
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "copy.ipynb"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 1
    assert "statistics(round_trips)" in done.stdout
    assert "statistics(goodput)" not in done.stdout


def test_the_committed_notebook_keeps_small_outputs():
    outputs = [output for cell in nbformat.read(NOTEBOOK, 4).cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 12
    assert NOTEBOOK.stat().st_size < 900_000
    assert str(CHECKOUT) not in NOTEBOOK.read_text(encoding="utf-8")


def figure_files(*numbers):
    names = [number if isinstance(number, str) else f"fig{number:02d}" for number in numbers]
    return [f"noronha2018_{name}.{kind}" for name in names for kind in ("pdf", "png")]


def check_smoke_run(lab, board, out):
    runs = log(out)
    assert [run["reason"] for run in runs if run["status"] != "ok"] == []
    assert len(runs) == 28
    assert len({(run["experiment"], run["platform"]) for run in runs}) == 12
    assert sorted(path.name for path in (out / "figures").iterdir()) == figure_files(
        2, 3, 5, 6, 7, "memory", "published", "variation", "wall_clock"
    )
    assert len(pd.read_csv(out / "claims.csv")) == 8
    # The lab limits the link's speed, so we know what this number should be.
    rows = sbcvirt.load(out).query("benchmark == 'nuttcp'")
    assert (rows.value / rows.link_mbit).between(0.3, 1.05).all()
    assert leftovers(lab[board]) == leftovers(lab["lab-peer"]) == []


def test_smoke_through_the_command_then_resumed(lab, tmp_path):
    arguments = (
        "run",
        "noronha2018",
        "--inventory",
        lab.inventory,
        "--board",
        "lab-debian",
        "--repetitions",
        1,
        "--profile",
        "smoke",
    )
    done = cli(*arguments, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "28/28 runs, 0 s left" in done.stderr
    assert cli(*arguments, "--out", tmp_path).returncode == 0
    check_smoke_run(lab, "lab-debian", tmp_path)
    report = (tmp_path / "report.html").read_bytes()
    refused = cli(*arguments[:-2], "--out", tmp_path)
    assert "profile was 'smoke' and is now 'quick'" in refused.stderr
    assert (refused.returncode, (tmp_path / "report.html").read_bytes()) == (1, report)


def test_smoke_through_plain_papermill_on_the_busybox_board(lab, tmp_path):
    parameters = {
        "boards": "lab-busybox",
        "inventory": lab.inventory,
        "profile": "smoke",
        "repetitions": 1,
        "out": "out",
    }
    flags = [str(word) for pair in parameters.items() for word in ("-p", *pair)]
    done = subprocess.run(
        [BIN / "papermill", NOTEBOOK, "done.ipynb", *flags], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    check_smoke_run(lab, "lab-busybox", tmp_path / "out")


def test_plain_papermill_refuses_a_misspelt_parameter(tmp_path):
    command = [BIN / "papermill", NOTEBOOK, "done.ipynb", "-p", "board", "local"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 1
    assert "Unknown parameter 'board'. Did you mean 'boards'?" in done.stderr
