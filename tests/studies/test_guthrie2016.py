"""The notebook from the thesis's tables, from made-up ones, and live on the lab; and the tracker itself."""

import base64
import gzip
import itertools
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.benchmarks import find
from sbcvirt.benchmarks.tracker import DENOISING
from sbcvirt.board import tools
from sbcvirt.campaign.store import Campaign
from sbcvirt.notebook.declarations import declarations
from sbcvirt.study.parameters import assigned
from sbcvirt.support import resources
from sbcvirt.support.shell import assign
from tests.figures.marks import changes, footnote, marks, tagged
from tests.helpers import cli, inventory_with, leftovers, log
from tests.studies.in_process import assert_like_summarize, interval, run_cells, values_and_gaps

NOTEBOOK = resources.NOTEBOOKS / "guthrie2016.ipynb"
FRAMES, POWER = (pd.read_csv(resources.PUBLISHED / f"guthrie2016_{name}.csv") for name in ("frames", "power"))
THESIS = "MinnowBoard MAX (thesis)"
NAMES = {"native": "Native", "docker": "Docker", "kvm": "KVM"}
SIZES = {"160x120": 19200, "320x176": 56320, "640x480": 307200, "800x600": 480000, "1280x720": 921600}
METER = {"kind": "command", "command": "echo 6.5", "measures": "wall"}
METER |= {"interval": 0.2, "settle_seconds": 0, "idle_seconds": 1}


def as_in_the_thesis(platform, pixels):
    line = {
        "native": 0.022 + 433e-9 * pixels,
        "docker": 0.013 + 433e-9 * pixels,
        "kvm": 0.03 + 660e-9 * pixels,
    }
    return max(line[platform], 1 / 30), {"native": 6.31, "docker": 6.08, "kvm": 6.49}[platform]


def against_the_thesis(platform, pixels):
    share = {"native": 1, "docker": 1.5, "kvm": 0.3}[platform]
    return share * (0.05 + (pixels / 1e6) ** 2), share * (5 + pixels / 3e5)


def made_up(board=as_in_the_thesis, runs=3, source="/dev/video0"):
    """Runs of 14 frames whose first is slow, and a reading of power for each, with a little noise."""
    noise, rows = np.random.default_rng(0), []
    for platform, resolution, repetition in itertools.product(NAMES, SIZES, range(1, runs + 1)):
        seconds, watts = np.multiply(board(platform, SIZES[resolution]), noise.normal(1, 0.0005, 2))
        run = {"board": "made-up", "platform": platform, "resolution": resolution, "repetition": repetition}
        frame = run | {"benchmark": "tracker", "metric": "frame_time", "unit": "s", "source": source}
        shares = [9, *[1] * 9, 0.98, 1.01, 1.03, 0.98]
        rows += [frame | {"sample": n, "value": share * seconds} for n, share in enumerate(shares, 1)]
        rows.append(run | {"benchmark": "power", "metric": "power", "unit": "W", "value": watts})
    return pd.DataFrame(rows).convert_dtypes()


def run_on(folder, rows, draw=False, **parameters):
    rows.to_csv(folder / "table.csv", index=False)
    return run_cells("guthrie2016", draw, data=str(folder / "table.csv"), **parameters)


def numbers(run, verdict):
    return [number for number, found in enumerate(run[0]["study"].verdicts().verdict, 1) if found == verdict]


@pytest.fixture(scope="module")
def from_sample():
    return run_cells("guthrie2016")


def test_the_thesis_right_values(from_sample):
    variables, figures = from_sample
    assert [number for number, _ in figures if isinstance(number, int)] == list(range(5, 25))
    power = variables["steadiness"].set_index("platform").loc[list(NAMES)]
    assert power[["mean", "std"]].round(4).to_numpy().T.tolist() == [
        [6.3118, 6.0824, 6.4882],
        [0.1453, 0.1074, 0.1111],
    ]
    assert power["farthest, %"].round(2).tolist() == [4.57, 3.58, 2.90]
    assert power["from a rounded mean, %"].round(3).tolist() == [4.762, 3.279, 3.077]
    assert power.farthest_percent.tolist() == [4.76, 3.27, 3.08]
    cost = variables["cost"].query("board == @THESIS").set_index("platform").loc[list(NAMES)]
    assert cost["ns per pixel"].round(1).tolist() == [432.9, 432.1, 659.1]
    assert cost["time over native"].round(3).tolist()[1:] == [0.937, 1.396]
    holding = variables["holding"].query("board == @THESIS").set_index("platform")["on average"]
    assert holding.to_dict() == {"native": "176x144", "docker": "160x120", "kvm": "none"}
    tables = variables["tables"].reset_index().merge(FRAMES, validate="one_to_one")
    assert list(tables[f"{THESIS}, FPS"]) == pytest.approx(list(tables.fps), rel=2e-5)
    assert len(tables) == len(FRAMES)


def test_what_the_paper_found_is_drawn_and_its_worst_cases_are_the_tables(from_sample):
    drawn = marks(from_sample[1]["published", ""])
    assert len(drawn) == 3 * 2 * 17
    worst = drawn.loc[drawn.groupby("panel").y.idxmax()].set_index("panel")
    mean, slowest = worst.loc["Mean frame time"], worst.loc["Worst-case frame time"]
    assert (mean.x, round(mean.y), slowest.x, round(1 + slowest.y / 100)) == (544 * 288, 62, 544 * 288, 10)


@pytest.mark.parametrize("number", [6, 8, 10, 12])
def test_a_figure_of_mean_rates_has_its_line_at_30_fps(from_sample, number):
    (ax,) = from_sample[1][number, ""].axes
    (line,) = tagged(ax.lines, "reference")
    assert line.get_ydata()[0] == pytest.approx(30) and ax.get_ylim()[1] > 30


def test_the_sample_is_shown_and_decides_nothing(from_sample):
    variables, figures = from_sample
    frames = variables["every_frame"].dropna(subset="value")
    assert frames.groupby("platform").size().to_dict() == dict.fromkeys(("docker", "native"), 17 * 110 * 5)
    table = variables["study"].verdicts()
    assert set(table.verdict) == {"not measured"}
    assert table.stand_in[0].startswith("lab-debian: ") and table.observed[0]
    assert "real camera" in table.note[1] and "no power meter" in table.note[4]
    assert "guthrie2016_fig11" in table.figures[0]
    assert "measured on a stand-in" in footnote(figures["work", ""])
    assert ("missed", "") not in figures


def test_the_plain_pandas_steps_give_what_summarize_does(from_sample):
    variables, _ = from_sample
    assert (~variables["marked"].kept).sum() == 2 * 17 * 5 * 10
    assert_like_summarize(variables["by_hand"], variables["frame_times"], "warmup:10")


@pytest.fixture(scope="module")
def agreeing(tmp_path_factory):
    return run_on(tmp_path_factory.mktemp("agreeing"), made_up(runs=12), draw=True)


def test_all_twenty_figures_show_the_thesis_beside_what_summarize_gives(agreeing):
    rows = made_up(runs=12).assign(pixels=lambda rows: rows.resolution.map(SIZES))
    frames = rows[rows.metric == "frame_time"]
    worst = sbcvirt.trim(frames, "warmup:10")
    ours = {
        "mean": sbcvirt.summarize(frames, trim="warmup:10"),
        "max": sbcvirt.summarize(worst.assign(value=worst.frame_max), "platform,pixels"),
    }

    def check(number, platform, theirs, column, summary, scale=1, reciprocal=False):
        values, gaps = values_and_gaps(agreeing[1][number, ""])
        theirs, summary = (t[t.platform == platform] if platform else t for t in (theirs, summary))
        wanted = {
            (THESIS, NAMES[r.platform], r.pixels): pytest.approx(
                (scale * getattr(r, column), np.nan, np.nan), rel=2e-5, nan_ok=True
            )
            for r in theirs.itertuples()
        }
        for r in summary.itertuples():
            rate = pytest.approx((1 / r.mean, 1 / r.ci_high, 1 / r.ci_low), rel=2e-6)
            wanted["made-up", NAMES[r.platform], r.pixels] = rate if reciprocal else interval(r, scale)
        assert (values, gaps, len(values)) == (wanted, set(), (17 + 5) * (1 if platform else 3)), number

    views = itertools.product(ours, [*NAMES, None])
    for number, (statistic, platform) in zip(range(5, 21, 2), views, strict=True):
        theirs = FRAMES[FRAMES.statistic == statistic]
        check(number, platform, theirs, "seconds", ours[statistic], 1000)
        check(number + 1, platform, theirs, "fps", ours[statistic], reciprocal=True)
    watts = sbcvirt.summarize(rows[rows.metric == "power"])
    for number, platform in enumerate(["kvm", "native", "docker", None], 21):
        check(number, platform, POWER, "watts", watts)
    assert "published" in footnote(agreeing[1][5, ""])
    assert [len(changes(agreeing[1][number, ""])) for number in (11, 24)] == [2 * (17 + 5)] * 2


def test_with_twelve_runs_the_report_agrees_with_the_notebook(agreeing):
    variables, _ = agreeing
    study, rows = variables["study"], made_up(runs=12)
    findings = study._conclusions.findings(study.trim, pd.DataFrame())
    reported = findings.overheads.query("board == 'made-up'")
    assert set(reported.resource) == {"object tracking", "power"}
    for resource, own, raw, rule in [
        ("object tracking", variables["mean_work"], rows[rows.metric == "frame_time"], "warmup:10"),
        ("power", variables["watts"], rows[rows.metric == "power"], "none"),
    ]:
        lines = reported[reported.resource == resource]
        assert (set(lines.n), set(study.summarize(own).n), len(lines)) == ({12}, {12}, 2 * len(SIZES))
        for table in (study.compare(own), sbcvirt.compare(raw, trim=rule)):
            for column in ("overhead_percent", "overhead_low", "overhead_high"):
                assert sorted(lines[column]) == pytest.approx(sorted(table[column]))
    assert set(variables["slopes"].query("board == 'made-up'").n) == {12}
    assert set(findings.overheads.query("board == @THESIS").resource) == {"power"}
    assert list(findings.conclusions.board) == [THESIS]


def test_the_views_of_every_frame(agreeing):
    variables, figures = agreeing
    seconds, watts = as_in_the_thesis("kvm", 921600)

    def mark(name, panel="made-up", x=921600):
        return values_and_gaps(figures[name, ""])[0][panel, "KVM", x][0]

    assert [mark("work"), mark("energy"), mark("missed")] == pytest.approx(
        [1000 * seconds, 1000 * seconds * watts, 100], rel=0.002
    )
    ends = [mark("distribution", "made-up, 1280x720", percent) for percent in (50, 100)]
    assert ends == pytest.approx([995 * seconds, 1030 * seconds], rel=0.002)
    smallest = variables["tails"].query("platform == 'native' and resolution == '160x120'")
    assert smallest[["missed", "longest_streak"]].to_numpy().tolist() == [[50, 2]]
    cost = variables["cost"].query("board == 'made-up'")["ns per pixel"]
    assert cost.tolist() == pytest.approx([433, 433, 660], rel=0.002)


def test_every_claim_can_hold(agreeing):
    assert numbers(agreeing, "holds") == [1, 2, 3, 4, 5, 6]
    assert agreeing[0]["study"].verdicts().figures.ne("").all()


def test_every_claim_can_fail(tmp_path):
    assert numbers(run_on(tmp_path, made_up(against_the_thesis)), "fails") == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("source", ["generated", None])
def test_without_a_camera_claims_2_and_3_are_analogues(tmp_path, source):
    run = run_on(tmp_path, made_up(source=source))
    assert numbers(run, "not measured") == [2, 3]
    table = run[0]["study"].verdicts().iloc[1:3]
    assert table.note.str.contains("real camera.*analogue").all() and table.observed.ne("").all()


@pytest.mark.parametrize(("seconds", "verdict"), [(0.1, "fails"), (1 / 30, "not measured")])
def test_a_kvm_that_is_slower_by_a_hair_is_not_the_longest(tmp_path, seconds, verdict):
    run = run_on(tmp_path, made_up(lambda platform, _: (seconds * (1.003 if platform == "kvm" else 1), 5)))
    assert 4 in numbers(run, verdict)
    assert ("denoise" in run[0]["study"].verdicts().note[3]) == (verdict == "not measured")


def test_a_missing_system_or_a_meter_of_the_cpu_alone_lets_no_claim_about_it_hold(tmp_path):
    rows = made_up().query("platform != 'docker'")
    run = run_on(tmp_path, rows.assign(meter=rows.metric.map({"power": "cpu"})))
    assert [numbers(run, verdict) for verdict in ("holds", "inconclusive")] == [[1], [2, 4]]
    assert numbers(run_on(tmp_path, rows), "inconclusive") == [2, 4, 5]


@pytest.mark.parametrize("label", [{"origin": "emulated"}, {"stand_in": "container"}])
def test_emulated_data_and_a_stand_in_decide_no_claim(tmp_path, label):
    assert len(numbers(run_on(tmp_path, made_up().assign(**label)), "not measured")) == 6


@pytest.mark.parametrize(
    "rule", ["iqr", lambda values: (values - values.median()).abs().rank() < len(values)]
)
def test_a_rule_for_runs_keeps_the_worst_case_and_a_rate_stays_one_over_the_mean_time(tmp_path, rule):
    rows = made_up(runs=6)
    rows.loc[(rows.repetition == 2) & (rows.metric == "frame_time"), "value"] *= 3
    variables, _ = run_on(tmp_path, rows, trim=rule)
    usual = as_in_the_thesis("kvm", 921600)[0]
    for statistic, used, seconds in [("mean", rule, usual), ("max", "none", 1.03 * usual * 8 / 6)]:
        rates = variables["rates"][statistic].query("board == 'made-up' and platform == 'kvm'")
        shown = variables["tables"].loc[statistic, "kvm", 921600, "1280x720"]
        assert (rates.value > 0).all()
        assert shown["made-up, ms"] == pytest.approx(1000 * seconds, rel=0.002)
        mean = sbcvirt.summarize(rates[rates.pixels == 921600], trim=used)["mean"].item()
        assert mean == pytest.approx(1000 / shown["made-up, ms"])


def test_waiting_for_the_camera_is_no_miss_and_a_size_counts_as_delivered(tmp_path):
    frames = made_up(lambda *_: (1 / 30, 5)).query("metric == 'frame_time'")
    work = frames.assign(metric="work_time", value=frames.resolution.map(SIZES) * 100e-9)
    rows = pd.concat([frames, work], ignore_index=True)
    for asked, delivered in [("800x600", "640x480"), ("1280x720", "1024x576")]:
        rows.loc[rows.resolution == asked, ["resolution", "asked"]] = delivered, asked
    variables, _ = run_on(tmp_path, rows)
    missed = variables["tails"].groupby("resolution").missed.max().to_dict()
    assert missed == {"160x120": 0, "320x176": 0, "640x480": 0, "1024x576": 100}
    own = variables["holding"].query("board == 'made-up'")
    assert (set(own["every frame"]), set(own["99% of frames"])) == ({"640x480"}, {"640x480"})


@pytest.mark.parametrize(
    ("experiments", "where", "holding"),
    [
        ("power", "value > 0", [5, 6]),
        ("", "platform == 'kvm'", [1, 6]),
        ("", "platform != 'kvm' and resolution == '640x480'", [3]),
    ],
)
def test_part_of_the_study_is_drawn_to_its_end(tmp_path, experiments, where, holding):
    run = run_on(tmp_path, made_up().query(where), draw=True, experiments=experiments)
    assert numbers(run, "holds") == holding


def test_an_emulated_board_and_a_board_with_no_kvm_beside_each_other(tmp_path):
    rows = made_up().assign(origin="measured")
    no_kvm = rows.query("platform == 'kvm'").assign(resolution=None, sample=None, value=None, gap="No KVM.")
    emulated = rows.assign(board="qemu", origin="emulated")
    table = pd.concat([rows.query("platform != 'kvm'"), no_kvm.drop_duplicates(), emulated])
    variables, figures = run = run_on(tmp_path, table, draw=True)
    assert [numbers(run, verdict) for verdict in ("holds", "inconclusive")] == [[1, 3, 6], [2, 5]]
    assert set(marks(figures[11, ""]).panel) == {THESIS, "made-up"}
    assert set(variables["by_hand"].board) == {"made-up"}
    assert "qemu (emulated), ms" in variables["tables"]


def test_nothing_but_gaps_ends_with_their_reason(tmp_path):
    rows = made_up().query("metric == 'frame_time'").drop(columns=["resolution", "sample"])
    with pytest.raises(sbcvirt.SbcvirtError, match="No OpenCV"):
        run_on(tmp_path, rows.assign(value=None, gap="No OpenCV.").drop_duplicates(), draw=True)


def test_no_later_cell_assigns_to_a_parameter():
    first, *later = (cell.source for cell in nbformat.read(NOTEBOOK, 4).cells if cell.cell_type == "code")
    assert "denoise" in assigned(first)
    assert assigned(first) & assigned("\n".join(later)) == set()


def declared(**parameters):
    return declarations(NOTEBOOK, parameters).experiments.declared


def test_the_paper_profile_and_a_camera_are_declared():
    frames, power = declared(profile="paper", source="/dev/video2", screen="virtual").values()
    assert frames.settings["resolutions"].split() == power.vary["resolutions"]
    assert (len(power.vary["resolutions"]), frames.settings["frames"]) == (17, 500)
    assert {"device": "/dev/video2", "display": "virtual", "fps": 30}.items() <= frames.settings.items()
    assert [system.takes("device") for system in frames.systems] == [False, True, True]


def test_the_protocol_can_be_swept():
    frames, power = declared(
        resolutions="640x480, 1920x1080", paced="false", frame_count="40", power_seconds=9, denoise="3"
    ).values()
    wanted = {"resolutions": "640x480 1920x1080", "fps": 0, "frames": 40, "denoise": 3}
    assert wanted.items() <= frames.settings.items()
    assert (power.settings["seconds"], power.settings["denoise"]) == (9, 3)


def test_with_no_denoising_the_protocol_is_the_one_that_the_sample_recorded():
    sample, experiments = Campaign(resources.SAMPLE / "guthrie2016"), declared(paced=False)
    recorded = {run.experiment: sample.facts[run.protocol] for run in sample.runs}
    assert recorded.keys() == {"frames", "power"}
    for name, stored in recorded.items():
        assert experiments[name].benchmark.command == stored["command"]
        assert list(experiments[name].fixed(SimpleNamespace(cores=2)).items()) == [
            *stored["settings"].items()
        ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *itertools.product(["source", "paced", "screen", "resolutions", "cpus", "denoise"], ["film.mp4"]),
        *[("source", ""), ("denoise", "101"), ("denoise", "-1"), ("frame_count", "0")],
    ],
)
def test_a_bad_parameter_is_refused(name, value):
    with pytest.raises(sbcvirt.SbcvirtError, match=f"{name}.* '{value}'"):
        declared(**{name: value})


def run_live(lab, out, **parameters):
    """The notebook's variables after a smoke run."""
    parameters |= {"boards": "lab-debian", "platforms": "native,docker", "profile": "smoke", "repetitions": 1}
    parameters |= {"inventory": inventory_with(lab, out, {"lab-debian": {"meter": METER}}), "out": out}
    variables = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sbcvirt.Study, "figure", lambda *_, **__: "")
        for cell in nbformat.read(NOTEBOOK, 4).cells:
            if cell.cell_type == "code":
                exec(cell.source, variables)
                variables |= parameters if "parameters" in cell.metadata.get("tags", []) else {}
    return variables


@pytest.fixture(scope="module")
def smoke(lab, tmp_path_factory):
    out = tmp_path_factory.mktemp("smoke")
    return run_live(lab, out), out


def test_smoke_natively_and_in_docker(lab, smoke):
    variables, out = smoke
    assert [run["reason"] or run["status"] for run in log(out)] == ["ok"] * 2 * 3
    rows = sbcvirt.load(out).query("experiment == 'frames' and benchmark == 'tracker'")
    counts = {"frame_time": 4 * 15, "work_time": 4 * 15, "objects": 4}
    assert [own.metric.value_counts().to_dict() for _, own in rows.groupby("platform")] == [counts] * 2
    assert set(rows.value[rows.metric == "objects"]) == {3}
    watts = variables["watts"].sort_values(["platform", "pixels"])
    assert watts.pixels.tolist() == [19200, 56320] * 2
    assert watts.value.tolist() == pytest.approx([6.5] * 4)
    assert (variables["energy"].value > 0.99 * 6.5 / 30).all()
    assert len(pd.read_csv(out / "claims.csv")) == 6
    assert "libopencv" not in lab["lab-debian"].run("cat /var/lib/sbcvirt/image/.contents")
    assert leftovers(lab["lab-debian"]) == []


def test_heavier_frames_take_more_work_and_cannot_join_light_ones(lab, smoke, tmp_path):
    light, out = smoke
    heavy = run_live(lab, tmp_path, denoise=8, experiments="frames")
    assert [run["status"] for run in log(tmp_path)] == ["ok"] * 2
    assert heavy["measured"]["sizes"].str.contains("denoise=8").all()
    assert set(heavy["measured"].query("metric == 'objects'").value) == {3}
    before, after = (
        each["work"].query("statistic == 'p50' and resolution == '640x360'").set_index("platform").value
        for each in (light, heavy)
    )
    assert len(after) == 2 and (after > 2 * before[after.index]).all()
    with pytest.raises(sbcvirt.SbcvirtError, match="denoise was None and is now 8"):
        run_live(lab, out, denoise=8)


def test_power_alone_with_heavier_frames(lab, tmp_path):
    variables = run_live(lab, tmp_path, denoise=2, experiments="power", resolutions="160x120")
    assert variables["watts"].value.tolist() == pytest.approx([6.5] * 2)


@pytest.fixture
def on_board(lab, smoke):
    """Runs shell beside the tracker that the smoke run built."""
    tracker = find("tracker")
    needs = [tool for tool in tracker.needs if tool.when(tracker.settings)]
    opening = f"exec 2>&1; SBCVIRT_TOOLS=/var/lib/sbcvirt/tools\n{tools.use(needs)}"

    def run(command=tracker.command, **settings):
        return lab["lab-debian"].run(opening + assign(tracker.settings | settings) + command, check=False)

    return run


@pytest.mark.parametrize("passes", [0, 3])
def test_the_tracker_finds_objects_where_they_were_put(on_board, passes):
    chance, put = np.random.default_rng(1), []
    pictures = chance.integers(100, 104, (12, 120, 160, 3), dtype=np.uint8)
    reds = [(0, 0, 255), (40, 20, 150), (10, 50, 230)]
    others = [(0, 255, 0), (0, 165, 255), (200, 200, 255), (0, 0, 40), (255, 0, 255)]
    for number, picture in enumerate(pictures):
        boxes = set()
        for place, (left, top) in enumerate(chance.permutation([(0, 0), (80, 0), (0, 60), (80, 60)])):
            x, y, width, height = (
                left + chance.integers(30),
                top + chance.integers(20),
                *chance.integers(5, 38, 2),
            )
            is_red = place < number % 5
            picture[y : y + height, x : x + width] = chance.choice(reds if is_red else others)
            boxes |= {f"{x},{y},{width},{height}"} if is_red else set()
        picture[59, ::2] = reds[0]  # specks, which are no objects
        put.append(boxes)
    packed = base64.encodebytes(gzip.compress(pictures.tobytes())).decode()
    program = f"TRACKER_DENOISE={passes} sbcvirt-tracker --boxes 160x120"
    found = on_board(f"base64 -d <<END | gunzip | {program}\n{packed}END\n")
    assert [set(line.split()) for line in found.splitlines()] == put


def test_the_noise_filter_decides_what_is_found(on_board):
    """Every second pixel of this grainy square is a little too dark to be red."""
    picture = np.full((64, 64, 3), 100, np.uint8)
    picture[16:48, 16:48] = (0, 0, 86)
    picture[16:48:2, 16:48:2] = picture[17:48:2, 17:48:2] = (0, 0, 66)
    packed = base64.encodebytes(picture.tobytes()).decode()
    found = [
        on_board(f"base64 -d <<END | TRACKER_DENOISE={passes} sbcvirt-tracker --boxes 64x64\n{packed}END\n")
        for passes in (0, 2)
    ]
    assert [each.split() for each in found] == [[], ["16,16,32,32"]]


def test_the_most_passes_leave_every_box_in_place_and_more_are_refused(on_board):
    said = on_board(DENOISING.command, denoise=100, resolutions="32x32 160x120", frames=8, fps=0)
    assert [m.value for m in DENOISING.parse(said) if m.metric == "objects"] == [3, 3]
    for passes in (101, -1, 1.5, ""):
        with pytest.raises(sbcvirt.ParseError, match=f"set denoise to .* not '{passes}'"):
            DENOISING.parse(on_board(DENOISING.command, denoise=passes))


def test_frames_come_no_faster_than_their_pace_and_waiting_is_no_work(on_board):
    rows = sbcvirt.parse("tracker", on_board(resolutions="33x47", frames=4, fps=5))
    whole, work = (rows.value[rows.metric == metric].to_numpy() for metric in ("frame_time", "work_time"))
    assert whole.sum() >= 0.99 * 4 / 5
    assert (work <= whole).all() and work.sum() < whole.sum()
    rows = sbcvirt.parse("tracker", on_board(resolutions="1920x1080", frames=2, fps=0))
    assert rows.metric.tolist() == ["frame_time", "frame_time", "objects"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("resolutions", "640x"), ("resolutions", "8x8"), ("frames", 0), ("fps", "nan"), ("source", "$(id)")],
)
def test_a_bad_setting_is_refused(on_board, name, value):
    said = on_board(**{name: value})
    assert f"et {name} to" in said and f"not '{value}'" in said


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_smoke_in_a_kvm_guest(arm_board, tmp_path):
    done = cli(
        *(
            "run",
            "guthrie2016",
            "--inventory",
            arm_board.inventory,
            "--board",
            "lab-arm",
            "--profile",
            "smoke",
        ),
        *("--platform", "native,kvm", "--repetitions", 1, "--out", tmp_path, "-p", "cpus", 1),
    )
    assert done.returncode == 0, done.stderr
    rows = sbcvirt.load(tmp_path, gaps=True).query("platform == 'kvm'")
    assert rows.query("experiment == 'frames' and metric == 'objects'").value.tolist() == [3] * 4
    assert rows.query("experiment == 'power'").gap.str.contains("no power meter").all()
    assert len(list(tmp_path.glob("figures/guthrie2016_fig??.png"))) == 20
    assert set(pd.read_csv(tmp_path / "claims.csv").verdict) == {"not measured"}
    assert leftovers(arm_board) == []
