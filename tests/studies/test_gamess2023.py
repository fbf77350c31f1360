"""The notebook as users run it: from the sample, from made-up tables, and live on the lab."""

import itertools

import numpy as np
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.notebook.declarations import declarations
from sbcvirt.support import resources
from tests.figures.marks import footnote, marks, stamped_panels
from tests.helpers import cli, inventory_with, leftovers, log
from tests.record_sample import media
from tests.studies.in_process import run_cells

NOTEBOOK = resources.NOTEBOOKS / "gamess2023.ipynb"
SAMPLE = resources.SAMPLE / "gamess2023"
# Each figure's rows, and the column that its panels show.
FIGURES = {
    2: ("metric == 'compression' and memory_mib != 256", "threads"),
    3: ("metric == 'decompression' and memory_mib != 256", "threads"),
    4: ("metric == 'compression' and memory_mib != 192", "threads"),
    5: ("metric == 'decompression' and memory_mib != 192", "threads"),
    7: ("medium == 'microsd'", "direction"),
    8: ("medium == 'ssd'", "direction"),
    9: ("medium == 'emmc'", "direction"),
    11: ("metric == 'events' and cpus in (0, 1)", "tool"),
    12: ("metric == 'events' and cpus in (0, 2)", "tool"),
    13: ("metric == 'events' and cpus in (0, 4)", "tool"),
    14: ("metric == 'read'", "tool"),
    15: ("metric == 'write'", "tool"),
    17: ("benchmark == 'httpd'", "build"),
    20: ("algorithm == 'Blowfish'", "metric"),
    21: ("algorithm == 'AES-256'", "metric"),
}
# The only gaps that the sample may have: lab-debian has two cores.
GAPS = {(13, "lab-debian", f"{count} x Docker") for count in (1, 2)}


def verdicts(rows, folder, **parameters):
    rows.to_csv(folder / "table.csv", index=False)
    # A table says nothing of a board's memory.
    memory = pd.DataFrame({"board": ["pi3", "pi4", "odroid"], "memory_mib": [906, 3794, 3700]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sbcvirt.Study, "hardware", lambda _: memory)
        variables, _ = run_cells("gamess2023", draw=False, data=str(folder / "table.csv"), **parameters)
    return list(variables["study"].verdicts().verdict)


@pytest.fixture(scope="module")
def from_sample():
    return run_cells("gamess2023")[1]


@pytest.mark.parametrize("number", FIGURES)
def test_each_figure_shows_what_summarize_gives(from_sample, number):
    where, by = FIGURES[number]
    summary = sbcvirt.summarize(sbcvirt.load(SAMPLE)).assign(
        tool="sysbench, standing in for PassMark", build="a part of APR, standing in for httpd"
    )
    summary = summary.fillna({"memory_mib": 0, "cpus": 0, "guests": 0}).query(where)
    scale, expected = 1e6 / 2**20 if number >= 20 else 1, {}
    for row in summary.to_dict("records"):
        name = {"native": "Native", "kvm": "KVM", "docker": "Docker"}[row["platform"]]
        name = f"{row['guests']} x {name}" if row["guests"] else name
        name += "" if number != 17 else ", 2 jobs" if row["cpus"] else ", all cores"
        expected[f"{row['origin']}, {row[by]}", row["board"], name] = pytest.approx(
            tuple(scale * row[column] for column in ("mean", "ci_low", "ci_high"))
        )
    drawn = marks(from_sample[number, ""])
    drawn["board"], drawn["scenario"] = (drawn.x, drawn.series) if number <= 5 else (drawn.series, drawn.x)
    drawn["scenario"] = drawn.scenario.str.removeprefix("Scenario: ")
    bars, gaps = drawn[drawn.gap == ""], drawn[drawn.gap != ""]
    assert {(m.panel, m.board, m.scenario): (m.y, m.low, m.high) for m in bars.itertuples()} == expected
    assert {(number, m.board, m.scenario) for m in gaps.itertuples()} == {g for g in GAPS if g[0] == number}
    assert set(summary.platform) == {"native", "kvm"} | (set() if number == 13 else {"docker"})
    counts = set(zip(summary.board, summary.n, strict=True))
    assert counts - {("lab-debian", 4)} == {("lab-debian", 5), ("lab-arm", 2)}  # other load spoiled a few
    assert {panel.partition(",")[0] for panel in stamped_panels(from_sample[number, ""])} == {"emulated"}
    assert ("folder on its one disk" in footnote(from_sample[number, ""])) == (number in (7, 8, 9))


def test_a_system_that_only_the_other_board_ran_is_not_left_to_read_as_zero(from_sample):
    signs = [[text for text in ax.texts if text.get_gid() == "not run"] for ax in from_sample[14, ""].axes]
    assert [[text.xy[0] for text in panel] for panel in signs] == [[1, 2], [3]]


def made_up(true):
    """Three boards on which every claim of the paper is true, or on which every one is false."""
    noise, rows = np.random.default_rng(0), []

    def add(benchmark, metric, unit, value, outcome=(), **factors):
        for repetition in range(1, 4):
            number = value * noise.normal(1, 0.001) if unit != "count" else value
            what = {"benchmark": benchmark, "metric": metric, "unit": unit, "repetition": repetition}
            rows.append(system | what | {"value": number} | factors | dict(outcome))

    boards = [
        ("pi3", "Raspberry Pi 3 Model B"),
        ("pi4", "Raspberry Pi 4 Model B"),
        ("odroid", "ODROID-N2Plus"),
    ]
    for (rank, (board, model)), guests in itertools.product(enumerate(boards, 1), (None, 1, 2, 4)):
        system = {"board": board, "model": model, "cores": 4, "origin": "measured", "guests": guests}
        system |= {"platform": "kvm" if guests else "native", "cpus": 2}
        speed = 100 * (rank if true else 4 - rank) * (1 if true or not guests else 0.7**guests)
        for size, threads, metric in itertools.product(
            (192, 256) if guests else [None], (1, 2), ("compression", "decompression")
        ):
            misfit = {"value": None, "gap": "Does not fit the board's memory."}
            if guests != 4:
                outcome = misfit if (board, guests, size, true) == ("pi3", 2, 256, True) else {}
                add("sevenzip", metric, "MIPS", speed * threads, outcome, memory_mib=size, threads=threads)
        if board == "pi3":
            continue
        for (step, medium), direction in itertools.product(
            enumerate(["microsd", "emmc", "ssd"], 1), ("read", "write")
        ):
            rate = speed * (step if true else 4 - step) * (2 if (direction == "read") == true else 1)
            add("dd", "throughput", "MB/s", rate, medium=medium, direction=direction)
        for cpus in (1, 2, 4) if guests else [None]:
            share = min(cpus or 4, 4 / (guests or 1))
            add("passmark", "cpu_mark", "score", speed * share, cpus=cpus)
        for metric in ("read_uncached", "write"):
            add("passmark", metric, "score", speed * 20, cpus=2 if guests else None)
        for cpus in [2] if guests else [2, None]:
            add("httpd", "time", "s", 1e5 / speed / (cpus or 4), cpus=cpus)
        for metric, algorithm in itertools.product(("encrypt", "decrypt"), ("Blowfish", "AES-256")):
            boost = 10 if true and (board, algorithm) == ("odroid", "AES-256") else 1
            add("botan", metric, "MB/s", speed * boost, algorithm=algorithm)
        add("botan", "aes_instructions", "count", float(board == "odroid"))
    return pd.DataFrame(rows)


@pytest.mark.parametrize(("true", "verdict"), [(True, "holds"), (False, "fails")])
def test_every_claim_can_hold_and_can_fail(tmp_path, true, verdict):
    assert verdicts(made_up(true), tmp_path) == [verdict] * 11


def undecided(found):
    return [number for number, verdict in enumerate(found, 1) if verdict == "not measured"]


def test_stand_ins_decide_no_claim_about_the_original(tmp_path):
    rows = made_up(True)
    cpu, memory = rows.metric == "cpu_mark", rows.metric.isin(["read_uncached", "write"])
    rows.loc[cpu, ["benchmark", "metric", "unit"]] = "sysbench_cpu", "events", "1/s"
    rows.loc[memory, ["benchmark", "unit"]] = "sysbench_memory", "MB/s"
    rows.loc[rows.benchmark == "httpd", "sizes"] = "part=tables/*.c, jobs=0"
    assert undecided(verdicts(rows, tmp_path)) == [5, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda rows: rows.replace({"platform": {"kvm": "docker"}}), [1, 5, 6, 7, 9, 10]),
        (lambda rows: rows.assign(model="Another board"), [2, 6, 7, 8, 9]),
        (lambda rows: rows.assign(origin="emulated"), list(range(1, 12))),
    ],
    ids=["platform", "hardware", "emulated"],
)
def test_an_analogue_decides_nothing(tmp_path, change, expected):
    assert undecided(verdicts(change(made_up(True)), tmp_path)) == expected


def test_one_experiment_on_two_kinds_of_board_does_not_settle_a_ranking_of_three(tmp_path):
    found = verdicts(made_up(True).query("board != 'pi3'"), tmp_path, experiments="low_memory")
    assert found == ["not measured", "inconclusive", *["not measured"] * 9]


def systems(**parameters):
    declared = declarations(NOTEBOOK, parameters).experiments.selected()
    return [c for e in declared if not e.stands_in_for for c in e.configurations()]


def test_smoke_starts_few_vms_and_the_write_cache_is_touched_only_on_request():
    assert sum(c.platform == "kvm" for c in systems(profile="smoke")) <= 14
    assert not any("write_cache" in c.factors for c in systems(profile="paper"))
    asked = [c.factors for c in systems(ssd_write_cache="disable") if "write_cache" in c.factors]
    assert {(factors["medium"], factors["write_cache"]) for factors in asked} == {("ssd", False)}
    with pytest.raises(sbcvirt.SbcvirtError, match="keep or disable"):
        systems(ssd_write_cache="of")


def test_smoke_with_docker_in_place_of_kvm(lab, tmp_path):
    board, out = lab["lab-debian"], tmp_path / "out"
    inventory = inventory_with(lab, tmp_path, {board.name: {"storage": media(board)}})
    where = ("--inventory", inventory, "--board", board.name, "--platform", "native,docker", "--out", out)
    done = cli("run", "gamess2023", *where, "--profile", "smoke", "--repetitions", 1)
    assert done.returncode == 0, done.stderr
    runs = [run for run in log(out) if run["experiment"] not in ("cpu", "memory")]
    assert [run["reason"] for run in runs if run["status"] != "ok" and run["factors"].get("cpus") != 4] == []
    assert len({(run["experiment"], run["platform"]) for run in runs if run["status"] == "ok"}) == 12
    assert sorted(file.name for file in (out / "figures").glob("*.png")) == [
        f"gamess2023_fig{number:02d}.png" for number in FIGURES
    ]
    assert list(pd.read_csv(out / "claims.csv").id) == [f"gamess2023-{n}" for n in range(1, 12)]
    assert leftovers(board) == []
