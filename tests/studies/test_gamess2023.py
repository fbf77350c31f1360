"""The notebook as users run it: from the sample, from made-up tables, and live on the lab."""

import itertools
import json

import nbformat
import numpy as np
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.notebook.declarations import declarations
from sbcvirt.support import resources
from tests.figures.marks import changes, footnote, marks, printed, stamp, tagged
from tests.helpers import CHECKOUT, cli, inventory_with, leftovers, log
from tests.record_sample import media
from tests.studies.in_process import assert_like_summarize, interval, run_cells

NOTEBOOK = resources.NOTEBOOKS / "gamess2023.ipynb"
SAMPLE = resources.SAMPLE / "gamess2023"
CLAIMS = range(1, 14)
# Each figure's rows, the column that its panels show, and its unit against that of the rows.
FIGURES = {
    2: ("metric == 'compression' and memory_mib != 256", "threads", 1),
    3: ("metric == 'decompression' and memory_mib != 256", "threads", 1),
    4: ("metric == 'compression' and memory_mib != 192", "threads", 1),
    5: ("metric == 'decompression' and memory_mib != 192", "threads", 1),
    7: ("medium == 'microsd'", "direction", 1),
    8: ("medium == 'ssd'", "direction", 1),
    9: ("medium == 'emmc'", "direction", 1),
    11: ("metric == 'events' and cpus in (0, 1)", "tool", 1),
    12: ("metric == 'events' and cpus in (0, 2)", "tool", 1),
    13: ("metric == 'events' and cpus in (0, 4)", "tool", 1),
    14: ("metric == 'read'", "tool", 1e-3),
    15: ("metric == 'write'", "tool", 1e-3),
    17: ("benchmark == 'httpd'", "build", 1),
    20: ("algorithm == 'Blowfish'", "way", 1e6 / 2**20),
    21: ("algorithm == 'AES-256'", "way", 1e6 / 2**20),
}
MISFIT = "Does not fit the board's memory."


def from_table(rows, folder, draw=False, memory=(906, 3794, 1890), **parameters):
    rows.to_csv(folder / "table.csv", index=False)
    # A table says nothing of a board's memory.
    hardware = pd.DataFrame({"board": ["pi3", "pi4", "odroid"], "memory_mib": memory})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sbcvirt.Study, "hardware", lambda _: hardware)
        return run_cells("gamess2023", draw, data=str(folder / "table.csv"), **parameters)


def verdicts(rows, folder, **options):
    table = from_table(rows, folder, **options)[0]["study"].verdicts().set_index("id")
    return {number: table.verdict[f"gamess2023-{number}"] for number in CLAIMS}


def with_verdict(found, verdict):
    return [number for number in found if found[number] == verdict]


@pytest.fixture(scope="module")
def from_sample():
    return run_cells("gamess2023")


@pytest.mark.parametrize("number", FIGURES)
def test_each_figure_shows_what_summarize_gives(from_sample, number):
    (where, by, scale), (variables, figures) = FIGURES[number], from_sample
    board = "lab-arm" if number == 13 else "lab-debian"  # which has only two cores
    summary = sbcvirt.summarize(sbcvirt.load(SAMPLE)).fillna({"memory_mib": 0, "cpus": 0, "guests": 0})
    summary = summary.assign(
        tool="sysbench, in place of PassMark",
        build="a part of APR, in place of httpd",
        way=summary.metric.str.capitalize() + "ion",
    )
    expected = {}
    for row in summary[summary.board == board].query(where).itertuples():
        name = {"native": "Native", "kvm": "KVM", "docker": "Docker"}[row.platform]
        name = f"{row.guests} \N{MULTIPLICATION SIGN} {name}" if row.guests else name
        name += f", {row.cpus or 'all'} cores" if (number, name) == (17, "Native") else ""
        expected[str(getattr(row, by)), name] = interval(row, scale)
    figure = figures[number, ""]
    assert len(expected) >= 2
    assert {(m.panel, m.x): (m.y, m.low, m.high) for m in marks(figure).itertuples()} == expected
    assert stamp(figure) == ("EMULATED" if number == 13 else "")
    assert ("measured on a stand-in" in footnote(figure)) == (number != 13)
    assert ("folder on its one disk" in variables["study"].caption(number)) == (number in (7, 8, 9))


def test_the_plain_pandas_steps_give_what_summarize_does(from_sample):
    variables, _ = from_sample
    assert not variables["by_run"].kept.all()
    assert_like_summarize(variables["by_hand"], variables["packing"], "iqr")


def test_the_papers_ratios_and_fits_are_drawn(from_sample):
    kept = from_sample[0]["study"]._figures._kept
    cells = [text.get_text() for text in kept["gamess2023_published_fit"].figure.axes[0].texts]
    assert [cells.count(word) for word in ("ran", "crashed", "did not fit")] == [42, 3, 2]
    bars = kept["gamess2023_published_ratios"].figure.axes[0].patches
    assert {bar.get_x() + bar.get_width() for bar in bars} - {0} == {0.25, 0.5, 1, 4, 6}


def test_the_stand_in_is_known_by_its_facts_and_not_by_its_name(from_sample, tmp_path):
    table = from_sample[0]["study"].verdicts().set_index("id")
    assert set(table.verdict) == {"not measured"}
    assert table.stand_in["gamess2023-4"].startswith("lab-arm: not measured; lab-debian: ")
    rows = made_up(True).query("board == 'pi4'").assign(board="lab-pi")
    assert verdicts(rows, tmp_path, experiments="storage")[4] == "holds"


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
        system |= {"platform": "kvm" if guests else "native", "cpus": 2, "memory_mib": guests and 512}
        speed = 100 * (rank if true else 4 - rank) * (1 if true or not guests else 0.7**guests)
        for size, threads, metric in itertools.product(
            (192, 256) if guests else [None], (1, 2), ("compression", "decompression")
        ):
            misfit = {"value": None, "gap": MISFIT}
            if guests != 4:
                outcome = misfit if (board, guests, size, true) == ("pi3", 2, 256, True) else {}
                add("sevenzip", metric, "MIPS", speed * threads, outcome, memory_mib=size, threads=threads)
        if board == "pi3":
            continue
        for (step, medium), direction in itertools.product(
            enumerate(["microsd", "emmc", "ssd"], 1), ("read", "write")
        ):
            rate = speed * 5 ** (step if true else 4 - step) * (2 if (direction == "read") == true else 1)
            rate *= 3 if medium == "microsd" and (board == "pi4") == true else 1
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
    rows = made_up(true)
    if not true:
        too_many = (rows.board == "odroid") & (rows.guests >= 2) & (rows.memory_mib == 512)
        rows.loc[too_many, ["value", "gap"]] = None, MISFIT
    assert verdicts(rows, tmp_path) == dict.fromkeys(CLAIMS, verdict)


def test_boards_stand_side_by_side_with_the_papers_changes_and_each_claim_names_its_figures(tmp_path):
    variables, figures = from_table(made_up(True), tmp_path, draw=True)
    assert set(marks(figures[2, ""]).series) == {"pi3", "pi4", "odroid"}
    assert list(marks(figures[4, ""]).query("gap != ''").series) == ["pi3"] * 2
    assert [printed(figures[number, ""]) for number in (11, 12, 13, 20)] == [[0], [0], [-75, -50], [0]]
    assert len(tagged(figures[13, ""].axes[1].lines, "printed")) == 2  # the Pi 4's, and not the ODROID's
    assert sorted(changes(figures[13, ""]).y) == pytest.approx([-75, -75, -50, -50], abs=0.5)
    assert list(changes(figures[17, ""]).y) == pytest.approx([0] * 6, abs=0.5)
    named = variables["study"].verdicts().set_index("id").figures
    assert all(named) and named["gamess2023-13"] == "gamess2023_fig07"


@pytest.mark.parametrize(
    ("gap", "memory", "verdict"),
    [
        (MISFIT, 3794, "fails"),
        ("The board went down.", 3794, "fails"),
        (MISFIT, 1850, "holds"),  # Only two VMs have to fit on a board with 2 GB.
        (MISFIT, 7800, "not measured"),
        ("Does not fit the guest's memory.", 3794, "not measured"),
        ("Timed out after 9 s.", 3794, "not measured"),
    ],
)
def test_four_vms_that_gave_nothing_count_only_if_a_4_gb_board_could_not_hold_them(
    tmp_path, gap, memory, verdict
):
    rows = made_up(True).query("board == 'pi4' and benchmark == 'botan'")
    rows.loc[rows.guests == 4, ["value", "gap"]] = None, gap
    assert verdicts(rows, tmp_path, memory=(906, memory, 1890))[12] == verdict


def test_a_faster_guest_does_not_refute_the_paper(tmp_path):
    rows = made_up(True)
    rows["value"] *= np.where(rows.platform == "native", 1, rows.unit.map({"s": 0.8, "count": 1}).fillna(1.2))
    assert verdicts(rows, tmp_path) == dict.fromkeys(CLAIMS, "holds")


def test_other_tools_decide_no_claim_about_the_original(tmp_path):
    rows = made_up(True)
    cpu, memory = rows.metric == "cpu_mark", rows.metric.isin(["read_uncached", "write"])
    rows.loc[cpu, ["benchmark", "metric", "unit"]] = "sysbench_cpu", "events", "1/s"
    rows.loc[memory, ["benchmark", "unit"]] = "sysbench_memory", "MB/s"
    rows.loc[rows.benchmark == "httpd", "sizes"] = "part=tables/*.c, jobs=0"
    assert with_verdict(verdicts(rows, tmp_path), "not measured") == [5, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda rows: rows.replace({"platform": {"kvm": "docker"}}), [1, 5, 6, 7, 9, 10, 12]),
        (lambda rows: rows.assign(model="Another board"), [2, 6, 7, 8, 9, 13]),
        (lambda rows: rows.assign(origin="emulated"), list(CLAIMS)),
        (lambda rows: rows.assign(stand_in="container"), list(CLAIMS)),
        # It is the baseline of claims 8 and 11.
        (lambda rows: rows.assign(stand_in=rows.board.map({"pi4": "container"})), [2, 6, 7, 8, 9, 11, 13]),
    ],
    ids=["platform", "hardware", "emulated", "stand-ins", "one stand-in"],
)
def test_an_analogue_decides_nothing(tmp_path, change, expected):
    assert with_verdict(verdicts(change(made_up(True)), tmp_path), "not measured") == expected


def test_one_experiment_on_two_kinds_of_board_does_not_settle_a_ranking_of_three(tmp_path):
    found = verdicts(made_up(True).query("board != 'pi3'"), tmp_path, experiments="low_memory")
    assert found == dict.fromkeys(CLAIMS, "not measured") | {2: "inconclusive"}


def test_one_size_of_vm_does_not_settle_the_first_claim(tmp_path):
    assert verdicts(made_up(True).query("memory_mib != 256"), tmp_path)[1] == "inconclusive"


def test_the_report_compares_what_the_notebook_does(from_sample):
    variables, _ = from_sample
    study = variables["study"]
    reported = study._conclusions.findings("none", pd.DataFrame()).overheads.query("board == 'lab-debian'")
    alone = [variables[name] for name in ("ratings", "times", "speeds", "transfers")]
    alone = [rows[rows.cpus.notna()] for rows in alone] + [variables["bandwidth"], variables["whole_board"]]
    alone = [rows.query("board == 'lab-debian' and guests.fillna(1) == 1") for rows in alone]
    own = pd.concat(map(study.compare, alone))
    assert len(own) == 18
    assert sorted(reported.overhead_percent) == pytest.approx(sorted(own.overhead_percent))
    guests = pd.concat(study.summarize(rows) for rows in alone).query("platform == 'docker'")
    assert sorted(reported.n) == sorted(guests.n)


@pytest.mark.parametrize("platforms", ["native", "kvm"])
def test_one_platform_alone_gets_to_the_end(platforms):
    _, figures = run_cells("gamess2023", platforms=platforms, experiments="cpu,compile,low_memory")
    assert {len(set(marks(figures[number, ""]).series)) for number in (2, 11, 17)} == {1}


def test_nothing_but_gaps_still_draws_and_then_fails(tmp_path):
    rows = made_up(True).query("board == 'pi4'").assign(value=None, gap="No tool.")
    with pytest.raises(sbcvirt.SbcvirtError, match="No tool"):
        from_table(rows, tmp_path, draw=True, out=str(tmp_path))
    assert len(list((tmp_path / "figures").glob("*.png"))) == len(FIGURES) + 2


def test_other_sizes_get_figures_of_their_own_and_are_not_pooled(tmp_path):
    rows = made_up(True).query("board == 'pi4' and benchmark != 'dd'").replace({"memory_mib": {256: 128}})
    rows.loc[(rows.metric == "cpu_mark") & (rows.cpus == 4), "cpus"] = 3
    larger = rows[(rows.benchmark == "botan") & (rows.guests == 1)].assign(memory_mib=1024)
    sizes = {"small_guest_mib": "192 128", "cpu_test_cpus": [1, 3]}
    _, figures = from_table(pd.concat([rows, larger]), tmp_path, draw=True, **sizes)
    assert {key for key in figures if key[1]} == {(4, "128mib"), (5, "128mib"), (13, "3cpus")}
    assert "1 \N{MULTIPLICATION SIGN} KVM, 1024 MiB" in set(marks(figures[20, ""]).x)


def experiments(**parameters):
    return declarations(NOTEBOOK, parameters).experiments.declared


def systems(**parameters):
    return [c for e in experiments(**parameters).values() if not e.stands_in_for for c in e.configurations()]


def test_the_protocol_can_be_swept():
    sweep = {"guests": "3", "guest_cpus": 1, "guest_mib": "384", "small_guest_mib": 128, "cpu_test_cpus": "1"}
    vms = {
        tuple(c.factors[n] for n in ("guests", "cpus", "memory_mib"))
        for c in systems(**sweep)
        if c.platform == "kvm"
    }
    assert vms == {(3, 1, 384), (3, 1, 128)}
    found = experiments(threads="2,4", dictionary_bits=20, dd_block_mib="1", dd_blocks=9, cipher_ms="70")
    assert found["low_memory"].vary == {"threads": [2, 4]}
    assert found["low_memory"].settings["dictionary_bits"] == 20
    assert found["storage"].settings == {"block_mib": 1, "blocks": 9, "disk_cache": "none"}
    assert found["crypto"].settings["milliseconds"] == 70


def test_the_samples_runs_are_all_still_declared():
    declared = {
        (c.experiment.name, c.platform, json.dumps(c.factors, sort_keys=True))
        for experiment in experiments(platforms="native,docker").values()
        for c in experiment.configurations()
        if c.platform != "kvm" and experiment.name != "work_folder"  # the sample's boards name media
    }
    runs = [run for run in log(SAMPLE) if run["board"] == "lab-debian"]
    assert {
        (r["experiment"], r["platform"], json.dumps(r["factors"], sort_keys=True)) for r in runs
    } == declared


@pytest.mark.parametrize(("dd_runs", "gib"), [("", 160), ("apart", 320)])
def test_the_paper_profile_makes_each_file_once(dd_runs, gib):
    storage = experiments(profile="paper", media="ssd", dd_runs=dd_runs)["storage"]
    files = sum(c.factors.get("guests", 1) for c in storage.configurations()) * storage.repetitions
    assert files * storage.benchmark.writes(storage.settings) == gib * 2**30


def test_a_table_of_dd_with_no_memory_sizes_is_read_in_the_paper_profile_too(tmp_path):
    rows = made_up(True).query("benchmark == 'dd'").drop(columns="memory_mib")
    assert with_verdict(verdicts(rows, tmp_path, profile="paper"), "holds") == [3, 4, 13]


def test_the_work_folder_passes_for_no_medium_and_decides_nothing(tmp_path, capsys):
    rows = made_up(True).query("medium == 'ssd'").drop(columns="medium").assign(experiment="work_folder")
    variables, figures = from_table(rows, tmp_path, draw=True)
    said = "The inventory names no storage media for pi4, odroid, so this is the disk of the work folder."
    assert said in capsys.readouterr().out and said in variables["study"].caption("work_folder")
    assert set(variables["transfers"].medium) == {"work folder"}
    assert len(marks(figures["work_folder", ""])) == 16 and (7, "") not in figures
    table = variables["study"].verdicts().set_index("id")
    assert {table.verdict[f"gamess2023-{number}"] for number in (3, 4, 13)} == {"not measured"}
    assert table.observed["gamess2023-3"] == "2"


def test_a_table_of_dd_that_names_no_experiment_counts_once(tmp_path):
    from_table(made_up(True).query("benchmark == 'dd'"), tmp_path, out=str(tmp_path / "out"))
    assert set(pd.read_csv(tmp_path / "out" / "summary.csv").experiment) == {"storage"}


def test_smoke_starts_few_vms_and_the_write_cache_is_touched_only_on_request():
    assert sum(c.platform == "kvm" for c in systems(profile="smoke")) <= 14
    assert not any("write_cache" in c.factors for c in systems(profile="paper"))
    asked = [c.factors for c in systems(ssd_write_cache="disable") if "write_cache" in c.factors]
    assert {(factors["medium"], factors["write_cache"]) for factors in asked} == {("ssd", False)}
    with pytest.raises(sbcvirt.SbcvirtError, match="ssd_write_cache"):
        systems(ssd_write_cache="of")


def test_the_parameters_cell_can_be_run_again_and_the_notebook_holds_no_path(from_sample):
    (cell,) = (c for c in nbformat.read(NOTEBOOK, 4).cells if "parameters" in c.metadata.get("tags", []))
    exec(cell.source, defaults := {})
    del defaults["__builtins__"]
    assert {name: from_sample[0][name] for name in defaults} == defaults
    assert str(CHECKOUT) not in NOTEBOOK.read_text(encoding="utf-8")


def on_the_lab(lab, folder):
    board = lab["lab-debian"]
    inventory = inventory_with(lab, folder, {board.name: {"storage": media(board)}})
    return "gamess2023", "--inventory", inventory, "--board", board.name, "--platform", "native,docker"


def test_smoke_with_docker_in_place_of_kvm(lab, tmp_path):
    out = tmp_path / "out"
    done = cli("run", *on_the_lab(lab, tmp_path), "--out", out, "--profile", "smoke", "--repetitions", 1)
    assert done.returncode == 0, done.stderr
    runs = [run for run in log(out) if run["experiment"] not in ("cpu", "memory")]
    assert [run["reason"] for run in runs if run["status"] != "ok" and run["factors"].get("cpus") != 4] == []
    assert len({(run["experiment"], run["platform"]) for run in runs if run["status"] == "ok"}) == 12
    names = [*(f"fig{number:02d}" for number in FIGURES), "published_fit", "published_ratios", "variation"]
    assert sorted(file.stem for file in (out / "figures").glob("*.png")) == [f"gamess2023_{n}" for n in names]
    assert sorted(pd.read_csv(out / "claims.csv").id) == sorted(f"gamess2023-{n}" for n in CLAIMS)
    assert leftovers(lab["lab-debian"]) == []


def test_with_no_media_the_work_folder_is_measured_and_containers_get_analogues(lab, tmp_path):
    board, out = lab["lab-debian"], tmp_path / "out"
    arguments = ["run", "gamess2023", "--board", board.name, "--out", out, "--profile", "smoke"]
    arguments += ["--platform", "native,lxc,docker", "--experiment", "storage", "--tainted", "keep"]
    done = cli(*arguments, "--inventory", inventory_with(lab, tmp_path, {}))
    assert done.returncode == 0, done.stderr
    rows = sbcvirt.load(out, tainted="keep")
    assert set(rows.experiment) == {"work_folder"} and set(rows.platform) == {"native", "lxc", "docker"}
    assert "medium" not in rows or rows.medium.isna().all()
    figures = {file.stem.removeprefix("gamess2023_") for file in (out / "figures").glob("*.png")}
    assert figures & {"fig07", "fig08", "fig09", "work_folder"} == {"work_folder"}
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "The inventory names no storage media for lab-debian" in page
    assert "lxc in place of kvm on lab-debian (a stand-in): " in page
    claims = pd.read_csv(out / "claims.csv").set_index("id")
    assert set(claims.verdict) == {"not measured"}
    assert claims.analogue["gamess2023-3"].count("with another medium") == 2

    with_media = inventory_with(lab, tmp_path, {board.name: {"storage": media(board)}})
    done = cli(*arguments, "--inventory", with_media, "-p", "media", "ssd", "--repetitions", 3)
    assert done.returncode == 0, done.stderr
    counts = sbcvirt.load(out, tainted="keep").experiment.value_counts()
    assert dict(counts) == {"work_folder": 12, "storage": 18}
    assert (out / "figures" / "gamess2023_fig08.png").exists()
    assert leftovers(board) == []


def test_a_work_folder_in_memory_is_not_measured_as_a_disk(lab, tmp_path):
    inventory = inventory_with(lab, tmp_path, {"lab-debian": {"workdir": "/dev/shm"}})
    where = ("--inventory", inventory, "--board", "lab-debian", "--out", tmp_path / "out")
    done = cli("run", "gamess2023", *where, "--platform", "native", "--experiment", "storage")
    assert done.returncode == 1 and "is in memory, so a disk test would measure memory" in done.stderr


def test_the_paper_profile_reads_back_what_it_wrote_and_resumes_separate_runs_on_request(lab, tmp_path):
    small = ("--experiment", "storage", "-p", "media", "ssd", "-p", "dd_blocks", 1, "-p", "guests", 2)
    arguments = ("run", *on_the_lab(lab, tmp_path), "--profile", "paper", *small)
    done = cli(*arguments, "--repetitions", 2, "--out", tmp_path / "once")
    assert done.returncode == 0, done.stderr
    rows = sbcvirt.load(tmp_path / "once", tainted="keep")
    assert set(rows.benchmark) == {"dd_readback"} and (rows.value > 0).all()
    assert set(rows.groupby(["run_id", "instance"]).direction.agg(" ".join)) == {"write read"}
    assert set(rows.platform) == {"native", "docker"} and rows.instance.max() == 2
    assert (tmp_path / "once" / "figures" / "gamess2023_fig08.png").exists()

    earlier, apart = ("--out", tmp_path / "earlier", "--tainted", "keep"), ("-p", "dd_runs", "apart")
    assert cli(*arguments, *earlier, *apart, "--repetitions", 1).returncode == 0
    refused = cli(*arguments, *earlier, "--repetitions", 2)
    assert refused.returncode == 1 and "was 'dd' and is now 'dd_readback'" in refused.stderr
    assert cli(*arguments, *earlier, *apart, "--repetitions", 2).returncode == 0
    assert [run["status"] for run in log(tmp_path / "earlier")] == ["ok"] * 8
    assert leftovers(lab["lab-debian"]) == []
