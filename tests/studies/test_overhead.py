"""The notebook from the sample, from made-up tables, and live on the lab."""

import itertools

import numpy as np
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.figures.style import platform_name
from sbcvirt.support import resources
from tests.figures.marks import stamp
from tests.helpers import cli, leftovers, log
from tests.studies.in_process import interval, run_cells, values_and_gaps

SAMPLE = resources.SAMPLE / "overhead"
RECORDED = {"lab-debian": {"native", "lxc", "docker", "podman"}, "lab-arm": {"native", "lxc", "kvm"}}
# The only gaps that the sample's figures may have, as (board, quantity, platform's name).
GAPS = set()

QUANTITIES = [
    ("sysbench", "events", "1/s", 1500),
    ("sysbench_memory", "read", "MB/s", 4000),
    ("sysbench_memory", "write", "MB/s", 3000),
    ("dd", "throughput", "MB/s", 40),
    ("iperf3", "throughput", "Mbit/s", 900),
    ("startup", "start_time", "s", 2),
    ("startup", "idle_memory", "B", 30 * 2**20),
    ("startup", "image_size", "B", 200 * 2**20),
]


def made_up(speeds, board="made-up"):
    """A board with each platform at its share of a speed, or None if it lacks it. There is a little noise."""
    noise = np.random.default_rng(0)
    return pd.DataFrame(
        {"board": board, "platform": platform, "benchmark": benchmark, "metric": metric, "unit": unit}
        | {"repetition": repetition, "value": speed and value * speed * noise.normal(1, 1e-5)}
        | {"gap": None if speed else f"No {platform} here."}
        for (platform, speed), (benchmark, metric, unit, value), repetition in itertools.product(
            speeds.items(), QUANTITIES, range(1, 4)
        )
        if benchmark != "startup" or platform not in ("native", "dom0")
    )


def run_on(folder, rows, draw=False, **parameters):
    rows.to_csv(folder / "table.csv", index=False)
    return run_cells("overhead", draw, data=str(folder / "table.csv"), **parameters)


def check_figures(run, rows):
    """Compare each board's figure with `summarize`, and return the gaps."""
    variables, figures = run
    gaps = set()
    for board, summary in sbcvirt.summarize(rows).groupby("board"):
        values, missing = values_and_gaps(figures.get(("all", board), figures["all", ""]))
        assert values == {
            (quantity, *[platform_name(r.platform)] * 2): interval(r, 2**-20 if r.unit == "B" else 1)
            for r in summary.itertuples()
            if (quantity := variables["quantities"].get((r.benchmark, r.metric)))
        }
        assert len({place[0] for place in values}) == len(QUANTITIES)
        gaps |= {(board, *place[:2]) for place in missing}
    return gaps


def test_the_samples_figures_show_what_summarize_gives():
    run, rows = run_cells("overhead"), sbcvirt.load(SAMPLE)
    assert rows.groupby("board").platform.agg(set).to_dict() == RECORDED
    assert check_figures(run, rows) == GAPS
    assert (stamp(run[1]["all", ""]), stamp(run[1]["all", "lab-arm"])) == ("", "EMULATED")


def test_a_platform_that_the_board_lacks_is_listed_once_and_a_single_gap_is_drawn(tmp_path):
    rows = made_up({"native": 1, "docker": 0.8, "kvm": 0.5, "virtualbox": None})
    failed = (rows.platform == "kvm") & (rows.benchmark == "iperf3")
    rows = rows.assign(value=rows.value.mask(failed), gap=rows.gap.mask(failed, "No address."))
    run = run_on(tmp_path, rows, draw=True)
    assert check_figures(run, rows) == {("made-up", "Network: receive", "KVM")}
    table = run[0]["table"].set_index("quantity").dropna(axis=1, how="all")
    assert list(table.columns[-3:]) == ["native", "docker", "kvm"]
    assert list(table.loc["CPU: prime searches"].iloc[-3:]) == [
        "1500",
        "1200 (+25.0%; +25.0 to +25.0)",
        "750 (+100.0%; +100.0 to +100.0)",
    ]
    assert (table.kvm["Network: receive"], table.kvm["Image size"]) == ("no data", "100")
    assert set(run[0]["absent"].gap) == {"No virtualbox here."}


def test_each_board_has_its_own_baseline_and_an_emulated_one_no_overhead(tmp_path):
    boards = [
        made_up({"native": 1, "dom0": 0.8, "xen": 0.4, "ssh:mine": 0.5}, "both-boots"),
        made_up({"native": None, "dom0": 0.8, "xen": 0.4}, "under-xen"),
        made_up({"native": 1, "xen": 0.4}, "a-model").assign(origin="emulated"),
    ]
    variables, figures = run_on(tmp_path, pd.concat(boards).fillna({"origin": "measured"}))
    table = variables["table"].set_index(["quantity", "board"])
    assert table.xen["Disk: write"].str.split(";").str[0].to_dict() == {
        "both-boots": "16 (+150.0%",
        "under-xen": "16 (+100.0%",
        "a-model": "16",
    }
    assert table["ssh:mine"].count() == 5
    assert list(figures) == [("all", ""), ("all", "under-xen"), ("all", "a-model")]


def test_nothing_but_gaps_fails_with_the_reasons(tmp_path):
    with pytest.raises(sbcvirt.SbcvirtError, match="No lxc here"):
        run_on(tmp_path, made_up({"native": None, "lxc": None}))


def test_smoke_in_docker_with_a_platform_that_the_board_lacks(lab, tmp_path):
    done = cli(
        *("run", "overhead", "--inventory", lab.inventory, "--board", "lab-debian", "--profile", "smoke"),
        *("--platform", "native,docker,xen", "--repetitions", 1, "--out", tmp_path),
    )
    assert done.returncode == 0, done.stderr
    statuses = {(run["platform"], run["status"]) for run in log(tmp_path)}
    assert statuses == {("native", "ok"), ("docker", "ok"), ("xen", "skipped")}
    assert sorted(file.name for file in (tmp_path / "figures").iterdir()) == [
        "overhead_all.pdf",
        "overhead_all.png",
    ]
    rows = sbcvirt.load(tmp_path)
    assert (rows.query("metric in ('start_time', 'image_size')").value > 0).sum() == 2
    # The lab holds the link to its speed, so this number can be checked from outside.
    assert rows.query("benchmark == 'iperf3'").eval("value / link_mbit").between(0.1, 1.05).sum() == 2
    assert "is not booted under Xen" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert leftovers(lab["lab-debian"]) == leftovers(lab["lab-peer"]) == []
