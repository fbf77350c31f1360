"""The notebook from the thesis's tables, from made-up ones, and live on the lab; and the tracker itself."""

import base64
import gzip
import itertools

import nbformat
import numpy as np
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.benchmarks import find
from sbcvirt.board import tools
from sbcvirt.notebook.declarations import declarations
from sbcvirt.support import resources
from sbcvirt.support.shell import assign
from tests.figures.marks import footnote
from tests.helpers import cli, inventory_with, leftovers, log
from tests.studies.in_process import interval, run_cells, values_and_gaps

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


def made_up(board=as_in_the_thesis):
    """Runs of 14 frames whose first is slow, and a reading of power for each, with a little noise."""
    noise, rows = np.random.default_rng(0), []
    for platform, resolution, repetition in itertools.product(NAMES, SIZES, (1, 2, 3)):
        seconds, watts = np.multiply(board(platform, SIZES[resolution]), noise.normal(1, 0.0005, 2))
        run = {"board": "made-up", "platform": platform, "resolution": resolution, "repetition": repetition}
        frame = run | {"benchmark": "tracker", "metric": "frame_time", "unit": "s"}
        shares = [9, *[1] * 9, 0.98, 1.01, 1.03, 0.98]
        rows += [frame | {"sample": n, "value": share * seconds} for n, share in enumerate(shares, 1)]
        rows.append(run | {"benchmark": "power", "metric": "power", "unit": "W", "value": watts})
    return pd.DataFrame(rows).convert_dtypes()


def run_on(folder, rows, draw=False, **parameters):
    rows.to_csv(folder / "table.csv", index=False)
    return run_cells("guthrie2016", draw, data=str(folder / "table.csv"), **parameters)


def numbers(run, verdict):
    return [number for number, found in enumerate(run[0]["study"].verdicts().verdict, 1) if found == verdict]


def test_the_thesis_right_values_and_the_sample():
    variables, figures = run = run_cells("guthrie2016", draw=False)
    assert [number for number, _ in figures if isinstance(number, int)] == list(range(5, 25))
    power = variables["steadiness"].set_index("platform").loc[list(NAMES)]
    assert power.loc[:, "mean, W":].astype(float).to_numpy().T.tolist() == [
        [6.3118, 6.0824, 6.4882],
        [0.1453, 0.1074, 0.1111],
        [4.57, 3.58, 2.90],
        [4.762, 3.279, 3.077],
        [6.311, 6.082, 6.488],
        [4.76, 3.27, 3.08],
    ]
    cost = variables["cost"].query("board == @THESIS").set_index("platform").loc[list(NAMES)]
    assert cost["ns per pixel"].tolist() == [432.9, 432.1, 659.1]
    assert cost.ratio.tolist()[1:] == [0.937, 1.396]
    holding = variables["holding"].query("board == @THESIS").set_index("platform")["on average"]
    assert holding.to_dict() == {"native": "176x144", "docker": "160x120", "kvm": "none"}

    frames = variables["every_frame"].dropna(subset="value")
    assert frames.groupby("platform").size().to_dict() == dict.fromkeys(("docker", "native"), 17 * 110 * 5)
    assert {4, 5, 6} == set(numbers(run, "not measured"))
    assert "no power meter" in variables["study"].verdicts().note[4]


@pytest.fixture(scope="module")
def agreeing(tmp_path_factory):
    return run_on(tmp_path_factory.mktemp("agreeing"), made_up(), draw=True)


def test_all_twenty_figures_show_the_thesis_beside_what_summarize_gives(agreeing):
    rows = made_up().assign(pixels=lambda rows: rows.resolution.map(SIZES))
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
                (scale * getattr(r, column), np.nan, np.nan), nan_ok=True
            )
            for r in theirs.itertuples()
        }
        for r in summary.itertuples():
            rate = pytest.approx(
                (1 / r.mean, *((2 - end / r.mean) / r.mean for end in (r.ci_high, r.ci_low)))
            )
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
    assert f"published ({THESIS})" in footnote(agreeing[1][5, ""])


def test_the_views_of_every_frame(agreeing):
    variables, figures = agreeing
    seconds, watts = as_in_the_thesis("kvm", 921600)

    def mark(name, panel="made-up", x=921600):
        return values_and_gaps(figures[name, ""])[0][panel, "KVM", x][0]

    assert [mark("work"), mark("energy"), mark("missed")] == pytest.approx(
        [1000 * seconds, 1000 * seconds * watts, 100], rel=0.002
    )
    ends = [mark("distribution", "made-up, 1280x720", percent) for percent in (0, 100)]
    assert ends == pytest.approx([980 * seconds, 1030 * seconds], rel=0.002)
    smallest = variables["tails"].reset_index().query("platform == 'native' and resolution == '160x120'")
    assert smallest[["missed", "longest_streak"]].to_numpy().tolist() == [[50, 2]]
    cost = variables["cost"].query("board == 'made-up'")["ns per pixel"]
    assert cost.tolist() == pytest.approx([433, 433, 660], rel=0.002)


def test_every_claim_can_hold(agreeing):
    assert numbers(agreeing, "holds") == [1, 2, 3, 4, 5, 6]


def test_every_claim_can_fail(tmp_path):
    assert numbers(run_on(tmp_path, made_up(against_the_thesis)), "fails") == [1, 2, 3, 4, 5, 6]


def test_a_missing_system_or_a_meter_of_the_cpu_alone_lets_no_claim_about_it_hold(tmp_path):
    rows = made_up().query("platform != 'docker'")
    run = run_on(tmp_path, rows.assign(meter=rows.metric.map({"power": "cpu"})))
    assert [numbers(run, verdict) for verdict in ("holds", "inconclusive")] == [[1], [2, 4]]


def test_emulated_data_decides_no_claim(tmp_path):
    assert len(numbers(run_on(tmp_path, made_up().assign(origin="emulated")), "not measured")) == 6


def test_waiting_for_the_camera_is_no_miss_and_a_size_counts_as_delivered(tmp_path):
    frames = made_up(lambda *_: (1 / 30, 5)).query("metric == 'frame_time'")
    work = frames.assign(metric="work_time", value=frames.resolution.map(SIZES) * 100e-9)
    rows = pd.concat([frames, work], ignore_index=True)
    for asked, delivered in [("800x600", "640x480"), ("1280x720", "1024x576")]:
        rows.loc[rows.resolution == asked, ["resolution", "asked"]] = delivered, asked
    variables, _ = run_on(tmp_path, rows)
    missed = variables["tails"].missed.groupby("resolution").max().to_dict()
    assert missed == {"160x120": 0, "320x176": 0, "640x480": 0, "1024x576": 100}
    own = variables["holding"].query("board == 'made-up'")
    assert (set(own["every frame"]), set(own["99% of frames"])) == ({"640x480"}, {"640x480"})


def test_nothing_but_gaps_ends_with_their_reason(tmp_path):
    rows = made_up().query("metric == 'frame_time'").drop(columns=["resolution", "sample"])
    with pytest.raises(sbcvirt.SbcvirtError, match="No OpenCV"):
        run_on(tmp_path, rows.assign(value=None, gap="No OpenCV.").drop_duplicates())


def declared(**parameters):
    return declarations(NOTEBOOK, parameters).experiments.declared


def test_the_paper_profile_and_a_camera_are_declared():
    frames, power = declared(profile="paper", source="/dev/video2", screen="virtual").values()
    assert frames.settings["resolutions"].split() == power.vary["resolutions"]
    assert (len(power.vary["resolutions"]), frames.settings["frames"]) == (17, 500)
    assert {"device": "/dev/video2", "display": "virtual", "fps": 30}.items() <= frames.settings.items()
    assert [system.takes("device") for system in frames.systems] == [False, True, True]
    frames = declared(resolutions="640x480, 1920x1080", paced="false")["frames"]
    assert (frames.settings["resolutions"], frames.settings["fps"]) == ("640x480 1920x1080", 0)


@pytest.mark.parametrize("name", ["source", "paced", "screen", "resolutions", "cpus"])
def test_a_bad_parameter_is_refused(name):
    with pytest.raises(sbcvirt.SbcvirtError, match=f"{name} must be .*, not 'film.mp4'"):
        declared(**{name: "film.mp4"})


@pytest.fixture(scope="module")
def smoke(lab, tmp_path_factory):
    """The notebook's variables after a live run, and its folder."""
    out = tmp_path_factory.mktemp("smoke")
    parameters = {"boards": "lab-debian", "platforms": "native,docker", "profile": "smoke", "repetitions": 1}
    parameters |= {"inventory": inventory_with(lab, out, {"lab-debian": {"meter": METER}}), "out": out}
    variables = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sbcvirt.Study, "figure", lambda *_, **__: "")
        for cell in nbformat.read(NOTEBOOK, 4).cells:
            if cell.cell_type == "code":
                exec(cell.source, variables)
                variables |= parameters if "parameters" in cell.metadata.get("tags", []) else {}
    return variables, out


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


@pytest.fixture
def on_board(lab, smoke):
    """Runs shell beside the tracker that the smoke run built."""
    tracker = find("tracker")
    needs = [tool for tool in tracker.needs if tool.when(tracker.settings)]
    opening = f"exec 2>&1; SBCVIRT_TOOLS=/var/lib/sbcvirt/tools\n{tools.use(needs)}"

    def run(command=tracker.command, **settings):
        return lab["lab-debian"].run(opening + assign(tracker.settings | settings) + command, check=False)

    return run


def test_the_tracker_finds_objects_where_they_were_put(on_board):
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
    found = on_board(f"base64 -d <<END | gunzip | sbcvirt-tracker --boxes 160x120\n{packed}END\n")
    assert [set(line.split()) for line in found.splitlines()] == put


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
    assert len(list(tmp_path.glob("figures/guthrie2016_fig*.png"))) == 20
    assert set(pd.read_csv(tmp_path / "claims.csv").verdict) == {"not measured"}
    assert leftovers(arm_board) == []
