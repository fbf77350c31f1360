"""The notebook from the sample, from made-up tables, and live on the lab."""

import ast
import itertools

import nbformat
import numpy as np
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.notebook.declarations import declarations
from sbcvirt.study.parameters import assigned
from sbcvirt.support import resources
from tests.figures.marks import changes, footnote, marks, printed
from tests.helpers import CHECKOUT, cli, inventory_with, leftovers, log
from tests.studies.in_process import assert_like_summarize, interval, run_cells

NOTEBOOK = resources.NOTEBOOKS / "beserra2016.ipynb"
SAMPLE = resources.SAMPLE / "beserra2016"
NAMES = {"native": "Native", "kvm": "KVM", "virtualbox": "VirtualBox", "lxc": "LXC", "docker": "Docker"}
SPLITS = ["1c4p4i", "2c2p4i", "4c1p4i"]
CLAIMS = list(range(1, 33))
HOST_CPU = "Use of the host's CPUs"
STAGE_3 = ["s3_hpl", "s3_sharing", "s3_netpipe", "s3_cluster"]

# Each system's speed relative to native, where the dissertation found a difference. The last match counts.
AS_IN_THE_DISSERTATION = {
    ("s1_local", "virtualbox", "hpl"): 1 / 1.14,
    ("s1_local", "kvm", "dgemm"): 0.95,
    ("s1_local", "virtualbox", "dgemm"): 0.95 / 1.1,
    ("s1_local", "virtualbox", "fft"): 1 / 1.3,
    ("s1_local", "virtualbox", "stream_triad", "single"): 0.75,
    ("s1_local", "random_access"): 0.68,
    ("s1_local", "random_access", "native", "single"): 1,
    ("s1_local", "virtualbox", "natural_ring"): 1 / 1.3,
    ("s1_cluster", "emulated"): 0.6,
    **{("s1_cluster", vm, "random_access", "8 nodes"): 0.3 for vm in ("kvm", "virtualbox")},
    **{
        (*test, layout): speed
        for test, speeds in [
            (("s2_hpl", "kvm"), (0.97, 0.885, 0.8)),
            (("s2_hpl", "lxc", "independent"), (1, 0.98, 0.96)),
            (("s2_sharing", "kvm"), (1, 0.885, 0.8)),
            (("s2_sharing", "lxc"), (1, 0.885, 0.885)),
            (("s2_io", "kvm"), (0.97, 0.885, 0.8)),
            (("s2_io", "kvm", "independent", "read", "1 KiB"), (0.5, 0.5, 0.5)),
            (("s2_io", "lxc", "independent", "read", "1 KiB"), (1, 0.9, 0.8)),
            (("s2_io", "lxc", "together", "read"), (1, 0.9, 0.8)),
            (("s2_io", "lxc", "together", "write", "1 KiB"), (1, 0.7, 0.5)),
            (("s2_io", "lxc", "together", "write", "131072 KiB"), (1, 1, 0.67)),
        ]
        for layout, speed in zip(SPLITS, speeds, strict=True)
    },
    **{(platform, "2c2p2i"): speed for platform, speed in [("kvm", 0.3), ("lxc", 0.6), ("docker", 0.63)]},
    ("s3_netpipe", "lxc", "2 nodes"): 0.97,
    **{("s3_hpl", container): 0.9633 for container in ("lxc", "docker")},
    **{
        ("s3_sharing", platform, layout): 1 - loss / 100
        for platform, losses in [
            ("native", (3.94, 9.43)),
            ("lxc", (2.97, 10.81, 9.04, 11.7)),
            ("docker", (3.09, 12.37, 7.57, 10.8)),
        ]
        for layout, loss in zip(["1c4p2i", *SPLITS], losses, strict=False)
    },
}
OTHERWISE = {
    ("kvm",): 0.7,
    ("lxc",): 0.5,
    ("docker",): 0.3,
    ("s1_cluster", "random_access"): 1,
    ("s2_io", "lxc", "4c1p4i", "together"): 0.9,
    **{("s2_sharing", platform, "4c1p4i"): 3 for platform in ("kvm", "lxc")},
}
OUTPUTS = {
    "hpcc": [
        ("hpl", "MFLOPS", {}),
        *[(m, "MFLOPS", {"mode": mode}) for m in ("dgemm", "fft") for mode in ("single", "star")],
        ("fft", "MFLOPS", {"mode": "mpi"}),
        *[("stream_triad", "MB/s", {"mode": mode}) for mode in ("single", "star")],
        *[("random_access", "GUPS", {"mode": mode}) for mode in ("single", "star", "mpi")],
        *[(m, unit, {"pattern": "natural_ring"}) for m, unit in [("latency", "s"), ("bandwidth", "MB/s")]],
    ],
    "hpl": [("hpl", "MFLOPS", {})],
    "netpipe": [
        (metric, unit, {"message_bytes": size})
        for metric, unit in [("throughput", "Mbit/s"), ("latency", "s")]
        for size in (1, 64, 1024)
    ],
    "fs_test": [(way, "MB/s", {"file_kib": kib}) for way in ("write", "read") for kib in (1, 131072)],
}


def declared(**parameters):
    return declarations(NOTEBOOK, parameters).experiments.declared


def made_up(speeds, **parameters):
    """A cluster that ran everything five times, with a little noise. Its VMs cannot share a file either."""
    noise, rows = np.random.default_rng(0), []
    for name, experiment in declared(**{"nodes": "1,2,8"} | parameters).items():
        outputs = OUTPUTS.get(experiment.benchmark.name, [])
        for system, (metric, unit, variant) in itertools.product(experiment.systems, outputs):
            row = {"board": "made-up", "experiment": name, "benchmark": experiment.benchmark.name}
            row |= {"platform": system.platform, "metric": metric, "unit": unit, **system.options, **variant}
            words = {*row.values(), f"{row['nodes']} nodes", f"{row.get('file_kib')} KiB"}
            words.add("together" if row["cooperative"] else "independent")
            if {"s2_io", "kvm", "together"} <= words and not row["layout"].startswith("1c"):
                rows.append(row | {"gap": "No shared file."})
                continue
            speed = [1, *(speed for wanted, speed in speeds.items() if set(wanted) <= words)][-1]
            speed *= 2 if metric == "read" else 1
            copies = 1 if row["cooperative"] else int(row["layout"][-2])
            for run, instance in itertools.product(range(1, 6), range(1, copies + 1)):
                value = (1 / speed if unit == "s" else speed) * noise.normal(100, 0.02)
                rows.append(row | {"repetition": run, "instance": instance, "value": value})
    return pd.DataFrame(rows).convert_dtypes()


def run_on(folder, rows, draw=False, **parameters):
    rows.to_csv(folder / "table.csv", index=False)
    return run_cells("beserra2016", draw, data=str(folder / "table.csv"), **parameters)[0]


def numbers(notebook, verdict):
    return list(notebook["verdicts"].index[notebook["verdicts"].verdict == verdict])


@pytest.fixture(scope="module")
def from_sample():
    return run_cells("beserra2016")


def test_every_claim_can_hold_and_losses_are_ratios_too(tmp_path):
    rows = made_up(AS_IN_THE_DISSERTATION)
    # This table leaves out default values, as a user's table may.
    rows = rows.assign(
        nodes=rows.nodes.mask(rows.nodes == 1), cooperative=rows.cooperative.mask(rows.cooperative)
    )
    notebook = run_on(tmp_path, rows)
    assert numbers(notebook, "holds") == CLAIMS
    lost = notebook["lost"]
    assert len(lost) == 14
    assert list(lost.loss) == pytest.approx(list(lost.paper_loss), abs=0.1)
    assert list(lost.ratio) == pytest.approx(list(1 - lost.paper_loss / 100), abs=0.001)
    assert (notebook["four"] / notebook["two"]).loss["made-up", "native"] == pytest.approx(2.39, abs=0.03)


def test_every_claim_can_fail(tmp_path):
    rows = made_up(OTHERWISE)
    erratic = rows.query(
        "experiment == 's3_hpl' and platform == 'lxc' and cooperative and layout == '4c1p4i'"
    ).index
    rows.loc[erratic, "value"] = 10.0 ** rows.repetition[erratic]
    assert numbers(run_on(tmp_path, rows), "fails") == CLAIMS


def test_a_faster_guest_and_a_slow_first_message_refute_nothing(tmp_path):
    gains = {
        ("s1_cluster", "kvm"): 1.3,
        ("s2_netpipe", "kvm", "2 nodes"): 1.3,
        ("s2_hpl", "lxc", "together"): 1.3,
    }
    gains |= {("s3_hpl", "docker", "together"): 1.3, ("s3_sharing", "lxc", "1c4p1i"): 1.3}
    rows = made_up(AS_IN_THE_DISSERTATION | gains)
    rows.loc[
        rows.query("metric == 'latency' and message_bytes == 1 and platform == 'lxc'").index, "value"
    ] *= 9
    notebook = run_on(tmp_path, rows)
    assert {5, 7, 10, 16, 20, 29, 30, 32} <= set(numbers(notebook, "holds"))
    # LXC has 5% less bandwidth than Docker and 5% more latency, and both count as a loss.
    ends = [float(word) for word in notebook["verdicts"].observed[16].split() if word[0].isdigit()]
    assert ends and ends == pytest.approx([5] * len(ends), abs=0.1)
    assert "-" not in notebook["verdicts"].observed[16]


def test_what_decides_nothing(tmp_path):
    rows = made_up(AS_IN_THE_DISSERTATION).query("platform != 'virtualbox' and nodes < 8")
    rows = rows.assign(
        file_kib=rows.file_kib.replace(131072, 1024),
        oversubscribed=rows.layout.map({"4c1p4i": 2.0}).where(rows.experiment == "s3_sharing"),
        origin=np.where(rows.experiment == "s2_netpipe", "emulated", "measured"),
    )
    notebook = run_on(tmp_path, rows)
    assert numbers(notebook, "not measured") == [6, 9, 10, 11, 20, 24, 27, 28]
    assert numbers(notebook, "inconclusive") == [1, 2, 3, 4, 15, 18]
    assert "more instances to a core" in notebook["verdicts"].note[15]


def test_figures_and_claims_follow_another_protocol(tmp_path):
    other = {"cores": "8", "splits": "1,2", "nodes": "1,2", "experiments": "s2_io,s3_sharing"}
    rows = made_up({}, **other)
    rows["file_kib"] = rows.file_kib.replace(1, 4)
    rows.to_csv(tmp_path / "table.csv", index=False)
    notebook, figures = run_cells("beserra2016", data=str(tmp_path / "table.csv"), **other)
    assert set(marks(figures[25, ""]).x) == {"1c8p8i", "2c4p8i"}
    assert set(notebook["small"].file_kib) == {4}
    assert printed(figures[38, ""]) == [-9.04, -7.57]
    assert numbers(notebook, "holds") == [30]


def test_nothing_but_gaps_still_draws_and_then_fails(tmp_path):
    rows = made_up({}).assign(value=None, gap="No tool.")
    rows = rows.drop(columns=["mode", "pattern", "message_bytes", "file_kib", "instance", "repetition"])
    with pytest.raises(sbcvirt.SbcvirtError, match="No tool"):
        run_on(tmp_path, rows.drop_duplicates(), draw=True)


def test_the_dissertations_protocol_is_declared():
    paper = declared(profile="paper")
    assert {
        (e.repetitions, e.settings.get("matrix_mib", 0)) for n, e in paper.items() if n != "s3_sharing"
    } == {(32, 0)}
    assert paper["s2_io"].settings["files_kib"] == "1 131072"
    assert {s.options["nodes"] for s in paper["s1_cluster"].systems} == {1, 2, 4, 8}
    assert [s.options["layout"] for s in paper["s3_hpl"].systems if s.platform == "docker"] == SPLITS * 2


def test_the_protocol_can_be_swept():
    wider = declared(cores="8", splits="2", nodes="1", transport="tcp")
    assert {s.options["layout"] for s in wider["s2_sharing"].systems} == {"1c4p4i", "2c4p8i"}
    assert {s.options["nodes"] for s in wider["s3_netpipe"].systems} == {1}
    sized = declared(
        matrix_mib="0", largest_bytes=4096, repeats="0", small_kib="4", large_kib=64, split_mib=512
    )
    assert (sized["s1_local"].settings["matrix_mib"], sized["s2_io"].settings["files_kib"]) == (0, "4 64")
    assert [sized["s3_netpipe"].settings[name] for name in ("largest_bytes", "repeats")] == [4096, 0]
    assert sized["s2_hpl"].settings["split_mib"](pd.Series({"memory_mib": 8192})) == 512


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"profile": "paper"}, STAGE_3),
        ({"workload": "paper"}, STAGE_3),
        ({"profile": "paper", "stages": "1,3"}, ["s1_local", "s1_cluster", *STAGE_3]),
        ({"profile": "paper", "stages": 3, "experiments": "s2_io"}, ["s2_io", "s2_mpi_io"]),
        ({"profile": "paper", "workload": "smoke"}, "all"),
        ({"profile": "paper", "boards": ""}, "all"),
        ({"stages": "1,2,3"}, "all"),
        ({}, "all"),
    ],
)
def test_at_the_papers_sizes_a_board_runs_only_stage_3_unless_asked(tmp_path, parameters, expected):
    live = {"boards": "local", "out": str(tmp_path)}  # reading the declarations contacts no board
    experiments = declarations(NOTEBOOK, live | parameters).experiments
    selected = [experiment.name for experiment in experiments.selected()]
    assert selected == (list(experiments.declared) if expected == "all" else expected)


def test_one_stage_leaves_the_other_claims_without_results_and_follows_trim():
    notebook, _ = run_cells("beserra2016", False, stages="3")
    assert list(notebook["verdicts"].query("observed != ''").index) == [12, 13, 14, 15, 16, 29, 30, 31, 32]
    notebook["trim"] = "iqr"
    assert notebook["study"].trim == "iqr"


@pytest.mark.parametrize(
    ("parameters", "advice"),
    [
        ({"cores": "6"}, "4, 8"),
        ({"splits": "3"}, "1, 2 and 4"),
        ({"nodes": "0"}, "from 1 up"),
        ({"stages": "4"}, "1, 2 and 3"),
        ({"workload": "huge"}, "smoke"),
        ({"small_kib": 64, "large_kib": 64}, "less than large_kib"),
    ],
)
def test_a_bad_parameter_is_refused(parameters, advice):
    with pytest.raises(sbcvirt.SbcvirtError, match=advice):
        declared(**parameters)


def test_no_cell_changes_a_parameter_and_few_define_a_function():
    first, *later = (cell.source for cell in nbformat.read(NOTEBOOK, 4).cells if cell.cell_type == "code")
    code = "\n".join(later)
    assert assigned(first) & assigned(code) == set()
    assert sum(isinstance(node, ast.FunctionDef) for node in ast.walk(ast.parse(code))) <= 3
    assert str(CHECKOUT) not in NOTEBOOK.read_text(encoding="utf-8")


def panel_rows(rows):
    """For each figure, its rows with the `panel` after the board's name and the `x` that they stand at."""

    def at(query, x, panel=None, **changes):
        found = rows.query(query)
        return found.assign(x=found[x] if isinstance(x, str) else x, panel=panel).assign(**changes)

    def with_cpu(query, x):
        return [at(query, x, "HPL"), at(query, x, HOST_CPU, value=lambda r: r.host_cpu, combine="mean")]

    def shared(name, alone, together, count, word):
        def share(found):
            return f"{word} " + ((found.instance - 1) % count + 1).astype(str)

        where = f"experiment == '{name}' and layout =="
        parts = at(f"{where} '{alone}'", lambda _: "alone"), at(f"{where} '{together}'", share)
        return [part.assign(combine="sum") for part in parts]

    def tests(query, x, **panels):
        return [at(f"{query} and metric == '{metric}'", x, panel) for metric, panel in panels.items()]

    def one_board(name, metric):
        where = f"experiment == '{name}' and metric == '{metric}' and nodes == 1"
        return [
            at(f"{where} and layout == '1c4p2i'", "message_bytes", "Within one system"),
            at(
                f"{where} and (layout == '2c2p2i' or name == 'Native')", "message_bytes", "Between two guests"
            ),
        ]

    local, cluster = "experiment == 's1_local'", "experiment == 's1_cluster'"
    exchanges, copies = (
        {"bandwidth": "Bandwidth", "latency": "Latency"},
        "experiment == 's3_hpl' and not cooperative",
    )
    found = {
        9: tests(local, "name", hpl=None),
        10: tests(f"{local} and mode != 'mpi'", "mode", dgemm="DGEMM", fft="FFT"),
        11: tests(f"{local} and mode != 'mpi'", "mode", stream_triad="STREAM", random_access="RandomAccess"),
        12: tests(local, lambda r: r.pattern.str.replace("_", " "), **exchanges),
        13: tests(f"{cluster} and mode not in ['single', 'star']", "nodes", hpl="HPL", fft="FFT"),
        14: tests(f"{cluster} and mode == 'mpi'", "nodes", random_access="RandomAccess"),
        15: tests(f"{cluster} and pattern == 'natural_ring'", "nodes", **exchanges),
        16: with_cpu("experiment == 's2_hpl' and not cooperative", "layout"),
        17: with_cpu("experiment == 's2_hpl' and cooperative", "layout"),
        24: [at("experiment == 's2_cluster'", "name")],
        33: [at(copies, x, lambda r: r.layout) for x in (lambda r: r.instance, lambda _: "sum")],
        34: [at("experiment == 's3_hpl' and cooperative", "layout")],
        35: [at("experiment == 's3_sharing' and layout == '1c4p1i'", "name")],
        36: shared("s3_sharing", "1c4p1i", "1c4p2i", 2, "instance"),
        37: shared("s3_sharing", "1c4p1i", "1c4p4i", 4, "instance"),
        41: tests(
            "experiment == 's3_netpipe' and layout == '1c4p2i' and message_bytes >= 262144",
            lambda r: r.message_bytes // 1024,
            throughput=None,
        ),
    }
    for name, two, four in [("s2_sharing", 18, 19), ("s3_sharing", 38, 39)]:
        found[two] = shared(name, "1c2p2i", "2c2p4i", 2, "guest")
        found[four] = shared(name, "1c1p1i", "4c1p4i", 4, "guest")
    for metric, *figures in [("throughput", 20, 22, 40, 43), ("latency", 21, 23, 42, 44)]:
        for name, inside, across in [("s2_netpipe", *figures[:2]), ("s3_netpipe", *figures[2:])]:
            found[inside] = one_board(name, metric)
            found[across] = tests(f"experiment == '{name}' and nodes == 2", "message_bytes", **{metric: None})
    for number, (size, way) in enumerate(itertools.product(("== 1", "> 1"), ("write", "read"))):
        where = f"benchmark == 'mpi_io' and file_kib {size} and"
        ranks = {f"{way}_min": "Slowest rank", way: "The job", f"{way}_max": "Fastest rank"}
        found[25 + number] = tests(f"{where} not cooperative", "layout", **{way: None})
        found[29 + number] = tests(f"{where} cooperative", "layout", **ranks)
    return found


def test_the_samples_figures_show_what_summarize_gives(from_sample):
    (notebook, figures), rows = from_sample, sbcvirt.load(SAMPLE).query("board == 'lab-debian'")
    rows = rows.assign(name=rows.platform.map(NAMES), cooperative=rows.cooperative.astype(bool))
    expected = panel_rows(rows)
    named = {"dropped", "cluster", "published", "published_sharing"}
    assert {number for number, _ in figures} == {*range(9, 45), *named}
    for number in range(9, 45):
        wanted, scales = {}, {"MFLOPS": 1e-3, "s": 1e6, "Mbit/s": 1e-3, "MB/s": 1e-3, "GUPS": 1e3}
        for part in expected[number]:
            summary = sbcvirt.summarize(part, "board,panel,name,x,unit", trim="minmax")
            summary = summary.assign(
                ci_low=summary["mean"] - summary.sd, ci_high=summary["mean"] + summary.sd
            )
            for row in summary.itertuples():
                scale = 1 if row.panel == HOST_CPU or number in (25, 26, 29, 30) else scales.get(row.unit, 1)
                panel = row.board if pd.isna(row.panel) else f"{row.board}, {row.panel}"
                wanted[panel, row.name, row.x] = interval(row, scale)
        drawn = marks(figures[number, ""])
        values = {
            (m.panel, m.series, round(m.x) if isinstance(m.x, float) else m.x): (m.y, m.low, m.high)
            for m in drawn.itertuples()
        }
        assert values and values == wanted, number
        assert "measured on a stand-in" in footnote(figures[number, ""])

    dots = [line for ax in figures["dropped", ""].axes for line in ax.lines]
    kept, dropped = (
        sum(len(d.get_ydata()) for d in dots if d.get_gid() == gid) for gid in ("kept", "dropped")
    )
    assert (kept, dropped) == (14 * 30, 14 * 2)
    assert "mpi_io" in figures[25, ""].get_suptitle()
    assert "mpi_io ran as a substitute for fs_test" in notebook["study"].caption(25)
    assert "Oversubscribed in 1c4p4i, 2c2p4i, 4c1p4i" in notebook["study"].caption(34)


def test_the_plain_pandas_steps_give_what_summarize_does(from_sample):
    notebook, _ = from_sample
    assert (~notebook["by_run"].kept).sum() == 7 * 2
    assert_like_summarize(notebook["by_hand"], notebook["independent3"], "minmax")


def test_the_dissertations_numbers_are_drawn(from_sample):
    notebook, figures = from_sample
    assert sorted(marks(figures["published", ""]).y) == [-32, -25, -5, 10, 14, 20, 30, 40]
    assert len(marks(figures["published_sharing", ""])) == 14
    assert [printed(figures[n, ""]) for n in (18, 31, 33, 36)] == [
        [-11.5],
        [-33],
        [-3.67],
        [-3.94, -3.09, -2.97],
    ]
    sums = changes(figures[33, ""]).query("x == 'sum'")
    assert sorted(sums.y) == pytest.approx(sorted(notebook["kept"].query("not cooperative").change_percent))


def test_the_stand_ins_decide_nothing_and_every_figure_has_a_claim(from_sample):
    verdicts = from_sample[0]["verdicts"]
    assert set(verdicts.verdict) == {"not measured"}
    assert "lab-debian: holds" in verdicts.stand_in[30]
    assert set(" ".join(verdicts.figures).split()) >= {f"beserra2016_fig{n:02d}" for n in range(9, 45)}


def test_the_report_agrees_with_the_notebook(from_sample):
    notebook, study = from_sample[0], from_sample[0]["study"]
    findings = study._conclusions.findings(study.trim, pd.DataFrame())
    reported = findings.overheads.query("board == 'lab-debian' and resource == 'CPU'")
    rows = pd.concat([notebook["hpl2"], notebook["hpl3"]]).query(
        "board == 'lab-debian' and layout == '1c4p4i'"
    )
    own = study.compare(rows.dropna(subset="value"))
    assert sorted(reported.overhead_percent) == pytest.approx(sorted(own.overhead_percent))
    assert (
        sorted(reported.n)
        == sorted(study.summarize(rows).query("platform != 'native'").n)
        == [3] * 2 + [30] * 4
    )
    assert "published" not in set(findings.overheads.origin)
    assert len(findings.conclusions) == 3


@pytest.mark.slow
def test_smoke_in_containers(lab, tmp_path):
    inventory = inventory_with(lab, tmp_path, {"lab-debian": {"overcommit": True}})
    done = cli(
        *("run", "beserra2016", "--inventory", inventory, "--board", "lab-debian", "--profile", "smoke"),
        *("--platform", "lxc", "--repetitions", 1, "--out", tmp_path, "-p", "splits", 2, "-p", "nodes", 1),
    )
    assert done.returncode == 0, done.stderr
    assert {run["experiment"] for run in log(tmp_path) if run["status"] != "ok"} == {
        "s2_io",
        "s2_cluster",
        "s3_cluster",
    }
    assert len(pd.read_csv(tmp_path / "claims.csv")) == len(CLAIMS)
    assert leftovers(lab["lab-debian"]) == []
