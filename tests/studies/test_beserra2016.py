"""The notebook from the sample, from made-up tables, and live on the lab."""

import itertools

import numpy as np
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.notebook.declarations import declarations
from sbcvirt.support import resources
from tests.figures.marks import footnote, marks, stamped_panels
from tests.helpers import cli, inventory_with, leftovers, log
from tests.studies.in_process import run_cells

SAMPLE = resources.SAMPLE / "beserra2016"
NAMES = {"native": "Native", "kvm": "KVM", "virtualbox": "VirtualBox", "lxc": "LXC", "docker": "Docker"}
SPLITS = ["1c4p4i", "2c2p4i", "4c1p4i"]
CLAIMS = list(range(1, 17))
# The only gaps that the sample's figures may have: by board and cause, the platforms that lack data.
GAPS = {
    ("lab-arm", "Not run."): {"Native", "KVM", "VirtualBox"},  # on several nodes in stage 1
    ("lab-arm", "lab-arm has no usable VirtualBox."): {"VirtualBox"},
    ("lab-arm", "Ranks in several VMs cannot share one file, since each VM has its own disk."): {"KVM"},
    ("lab-debian", "lab-debian has no usable KVM."): {"KVM"},
    ("lab-debian", "lab-debian has no usable VirtualBox."): {"VirtualBox"},
    ("lab-debian", "Ranks in several VMs cannot share one file, since each VM has its own disk."): {"KVM"},
    **{
        ("lab-debian", f"This needs {n} nodes, and the cluster of lab-debian has 2."): {*NAMES.values()}
        - {"Docker"}
        for n in (4, 8)
    },
}
WITH_KVM = range(9, 33)  # stages 1 and 2 have values from the emulated boards

# Each system's speed beside native's, where the dissertation found a difference. The last match counts.
AS_IN_THE_DISSERTATION = {
    ("s1_local", "virtualbox", "hpl"): 1 / 1.14,
    ("s1_local", "kvm", "dgemm"): 0.95,
    ("s1_local", "virtualbox", "dgemm"): 0.95 / 1.1,
    ("s1_local", "virtualbox", "fft"): 1 / 1.3,
    ("s1_local", "virtualbox", "stream_triad", "single"): 0.75,
    ("s1_cluster", "emulated"): 0.6,
    **{("s1_cluster", vm, "random_access", 8): 0.3 for vm in ("kvm", "virtualbox")},
    **{(name, "kvm", "2c2p4i"): 0.885 for name in ("s2_hpl", "s2_sharing", "s2_io")},
    **{(name, "kvm", "4c1p4i"): 0.8 for name in ("s2_hpl", "s2_sharing", "s2_io")},
    **{("s2_sharing", "lxc", layout): 0.885 for layout in SPLITS},
    **{(platform, "2c2p2i"): speed for platform, speed in [("kvm", 0.3), ("lxc", 0.6), ("docker", 0.63)]},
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
    ("kvm",): 2,
    ("lxc",): 1.5,
    ("docker",): 0.5,
    **{("s2_sharing", platform, "4c1p4i"): 3 for platform in ("kvm", "lxc")},
}
OUTPUTS = {
    "hpcc": [
        ("hpl", "MFLOPS", {}),
        *[(m, "MFLOPS", {"mode": mode}) for m in ("dgemm", "fft") for mode in ("single", "star")],
        ("fft", "MFLOPS", {"mode": "mpi"}),
        *[("stream_triad", "MB/s", {"mode": mode}) for mode in ("single", "star")],
        ("random_access", "GUPS", {"mode": "mpi"}),
        *[(m, unit, {"pattern": "natural_ring"}) for m, unit in [("latency", "s"), ("bandwidth", "MB/s")]],
    ],
    "hpl": [("hpl", "MFLOPS", {})],
    "netpipe": [
        (metric, unit, {"message_bytes": size})
        for metric, unit in [("throughput", "Mbit/s"), ("latency", "s")]
        for size in (1, 1024)
    ],
    "fs_test": [("write", "MB/s", {"file_kib": kib}) for kib in (1, 131072)],
}


def declared(**parameters):
    return declarations(resources.NOTEBOOKS / "beserra2016.ipynb", parameters).experiments.declared


def made_up(speeds):
    """A cluster that ran everything five times, with a little noise."""
    noise, rows = np.random.default_rng(0), []
    for name, experiment in declared(nodes="1,2,8").items():
        outputs = OUTPUTS.get(experiment.benchmark.name, [])
        for system, (metric, unit, variant) in itertools.product(experiment.systems, outputs):
            row = {"board": "made-up", "experiment": name, "benchmark": experiment.benchmark.name}
            row |= {"platform": system.platform, "metric": metric, "unit": unit, **system.options, **variant}
            speed = [1, *(speed for words, speed in speeds.items() if set(words) <= {*row.values()})][-1]
            copies = 1 if row["cooperative"] else int(row["layout"][-2])
            for run, instance in itertools.product(range(1, 6), range(1, copies + 1)):
                value = (1 / speed if unit == "s" else speed) * noise.normal(100, 0.02)
                rows.append(row | {"repetition": run, "instance": instance, "value": value})
    return pd.DataFrame(rows).convert_dtypes()


def run_on(folder, rows, **parameters):
    rows.to_csv(folder / "table.csv", index=False)
    return run_cells("beserra2016", False, data=str(folder / "table.csv"), **parameters)[0]


def numbers(notebook, verdict, column="verdict"):
    return list(notebook["verdicts"].index[notebook["verdicts"][column] == verdict])


def test_every_claim_can_hold_and_losses_are_ratios_too(tmp_path):
    notebook = run_on(tmp_path, made_up(AS_IN_THE_DISSERTATION))
    assert numbers(notebook, "holds") == numbers(notebook, "holds", "untrimmed") == CLAIMS
    lost = notebook["lost"]
    assert len(lost) == 10
    assert list(lost.loss) == pytest.approx(list(lost.paper_loss), abs=0.1)
    assert list(lost.ratio) == pytest.approx(list(1 - lost.paper_loss / 100), abs=0.001)
    assert (notebook["four"] / notebook["two"]).loss["made-up", "native"] == pytest.approx(2.39, abs=0.03)


def test_every_claim_can_fail(tmp_path):
    rows = made_up(OTHERWISE)
    erratic = rows.query("experiment == 's3_hpl' and platform == 'lxc' and cooperative").index
    rows.loc[erratic, "value"] = 10.0 ** rows.repetition[erratic]
    assert numbers(run_on(tmp_path, rows), "fails") == CLAIMS


def test_what_decides_nothing_and_what_trimming_changes(tmp_path):
    rows = made_up(AS_IN_THE_DISSERTATION).query("platform != 'virtualbox' and nodes < 8")
    rows = rows.assign(
        file_kib=rows.file_kib.replace(131072, 1024),
        oversubscribed=rows.layout.map({"4c1p4i": 2.0}).where(rows.experiment == "s3_sharing"),
        origin=np.where(rows.experiment == "s2_netpipe", "emulated", "measured"),
    )
    outlier = rows.query("experiment == 's3_netpipe' and platform == 'docker' and repetition == 1").index
    rows.loc[outlier, "value"] *= 3
    notebook = run_on(tmp_path, rows)
    assert numbers(notebook, "not measured") == [6, 9, 10, 11]
    assert numbers(notebook, "inconclusive") == [1, 2, 3, 4, 15]
    assert numbers(notebook, "inconclusive", "untrimmed") == [1, 2, 3, 4, 15, 16]


def test_the_dissertations_protocol_is_declared():
    paper = declared(profile="paper")
    assert {
        (e.repetitions, e.settings.get("matrix_mib", 0)) for n, e in paper.items() if n != "s3_sharing"
    } == {(32, 0)}
    assert {s.options["nodes"] for s in paper["s1_cluster"].systems} == {1, 2, 4, 8}
    assert [s.options["layout"] for s in paper["s3_hpl"].systems if s.platform == "docker"] == SPLITS * 2
    wider = declared(cores="8", splits="2", nodes="1", transport="tcp")
    assert {s.options["layout"] for s in wider["s2_sharing"].systems} == {"1c4p4i", "2c4p8i"}
    assert {s.options["nodes"] for s in wider["s3_netpipe"].systems} == {1}


@pytest.mark.parametrize(
    ("parameters", "advice"),
    [({"cores": "6"}, "4, 8"), ({"splits": "3"}, "1, 2 and 4"), ({"nodes": "0"}, "from 1 up")],
)
def test_a_bad_parameter_is_refused(parameters, advice):
    with pytest.raises(sbcvirt.SbcvirtError, match=advice):
        declared(**parameters)


def panel_rows(rows):
    """For each figure, its rows with the `panel` after the board's name and the `x` that they stand at."""

    def at(query, x, panel=None, **changes):
        found = rows.query(query)
        return found.assign(x=found[x] if isinstance(x, str) else x, panel=panel).assign(**changes)

    def with_cpu(query, x):
        return [at(query, x, "HPL"), at(query, x, "Host CPU use", value=lambda r: r.host_cpu, combine="mean")]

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
        11: tests(
            f"{local} and mode != 'mpi'", "mode", stream_triad="STREAM triad", random_access="RandomAccess"
        ),
        12: tests(local, lambda r: r.pattern.str.replace("_", " "), **exchanges),
        13: tests(f"{cluster} and mode not in ['single', 'star']", "nodes", hpl="HPL", fft="FFT"),
        14: tests(f"{cluster} and mode == 'mpi'", "nodes", random_access=None),
        15: tests(f"{cluster} and pattern == 'natural_ring'", "nodes", **exchanges),
        16: with_cpu("experiment == 's2_hpl' and not cooperative", "layout"),
        17: with_cpu("experiment == 's2_hpl' and cooperative", "layout"),
        24: with_cpu("experiment == 's2_cluster'", "name"),
        33: [at(copies, x, lambda r: r.layout) for x in (lambda r: r.instance, lambda _: "sum")],
        34: with_cpu("experiment == 's3_hpl' and cooperative", "layout"),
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


def test_the_samples_figures_show_what_summarize_gives():
    (notebook, figures), rows = run_cells("beserra2016"), sbcvirt.load(SAMPLE)
    rows = rows.assign(name=rows.platform.map(NAMES), cooperative=rows.cooperative.astype(bool))
    rows["series"] = rows.name + (", " + rows.drivers + " drivers").fillna("")
    expected, gaps = panel_rows(rows), {}
    assert {number for number, _ in figures} == {*range(9, 45), "dropped", "cluster"}
    for number in range(9, 45):
        wanted = {}
        for part in expected[number]:
            summary = sbcvirt.summarize(part, "board,panel,series,x,unit", trim="minmax")
            for row in summary.itertuples():
                scale = 1 if row.panel == "Host CPU use" else {"MFLOPS": 1e-3, "s": 1e6}.get(row.unit, 1)
                panel = row.board if pd.isna(row.panel) else f"{row.board}, {row.panel}"
                wanted[panel, row.series, row.x] = pytest.approx(
                    (scale * row.mean, scale * row.ci_low, scale * row.ci_high), nan_ok=True
                )
        drawn = marks(figures[number, ""])
        values = {
            (m.panel, m.series, round(m.x) if isinstance(m.x, float) else m.x): (m.y, m.low, m.high)
            for m in drawn[drawn.gap == ""].itertuples()
        }
        assert values and values == wanted, number
        for m in drawn[drawn.gap != ""].itertuples():
            gaps.setdefault((m.panel.split(",")[0], m.gap), set()).add(m.series.split(",")[0])
        assert any(series.startswith("KVM") for _, series, _ in values) == (number in WITH_KVM)
        emulated = {panel for panel, _, _ in values if panel.startswith("lab-arm")}
        assert set(stamped_panels(figures[number, ""])) == emulated
    assert gaps == GAPS

    counts = rows.groupby(["board", "experiment"]).repetition.max()
    assert counts.pop(("lab-debian", "s3_hpl")) == 32
    assert (set(counts["lab-debian"]), set(counts["lab-arm"])) == ({5}, {2})
    dots = [line for ax in figures["dropped", ""].axes for line in ax.lines]
    kept, dropped = (
        sum(len(d.get_ydata()) for d in dots if d.get_gid() == gid) for gid in ("kept", "dropped")
    )
    assert (kept, dropped) == (14 * 30 - 5, 14 * 2)  # other load spoiled five
    assert "stand-in for fs_test" in figures[25, ""].get_suptitle()
    assert "Oversubscribed in 1c4p4i, 2c2p4i, 4c1p4i" in footnote(figures[34, ""])
    assert {1, 2, 3, 4, 5, 6, 11} <= set(numbers(notebook, "not measured"))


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
    assert len(pd.read_csv(tmp_path / "claims.csv")) == 16
    assert leftovers(lab["lab-debian"]) == []
