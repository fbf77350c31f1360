"""A user's program, as the docs of release 0.1.0 show the API. If it has to change, a promise is broken."""

from math import inf

import sbcvirt
from sbcvirt import Benchmark, Measurement, Metric, ParseError, SbcvirtError, System, Tool

# A benchmark of one's own, on a board. Its numbers are made up, so that they can be checked.
work = Benchmark(
    "work",
    'echo "seconds $(($(wc -l <input) * level))"; echo done',
    metrics={"time": Metric("s", r"^seconds (\S+)", better="lower")},
    settings={"lines": 5, "level": 6},
    needs=["seq", Tool("wc", packages={"apt": "coreutils"}, note="It counts lines.")],
    valid="done",
    version="echo work 1.0",
    prepare='seq "$lines" >input',
    memory=lambda settings: 1e6,
    writes=lambda settings: 10 * settings["lines"],
    seconds=lambda settings: 0.1,
)
frames = Benchmark(
    "frames",
    "echo 0.01 0.02 0.06",
    {"frame_time": Metric("s")},
    parser=lambda text: [
        Measurement("frame_time", float(word), variant="", sample=n) for n, word in enumerate(text.split(), 1)
    ],
)

study = sbcvirt.Study(
    "mine",
    boards="local",
    inventory="",
    data="",
    out="results",
    profile="smoke",
    experiments="",
    platforms="",
    repetitions="",
    trim="none",
    seed=0,
    tainted="keep",
)
levels = study.experiment(
    "levels",
    work,
    systems=[System("native", instances=2)],
    settings={"lines": lambda board: 10 if board.cores and board.memory_mib else 0},
    vary={"level": [1, 9]},
    repetitions=study.pick(paper=20, quick=8, smoke=2),
    combine="sum",
    timeout=60,
)
original = study.experiment(
    "original", Benchmark("absent", "no-such-tool", work.metrics, needs=["no-such-tool"]), systems=["native"]
)
stand_in = study.experiment("stand_in", frames, systems=["native"], repetitions=1, stands_in_for=original)
study.plan()

rows = study.measure(levels)
assert levels.name == "levels"
assert sorted(set(rows.value)) == [10, 90]
assert list(sbcvirt.summarize(rows, by="level", value="value", trim="none")["mean"]) == [20, 180]
assert list(sbcvirt.compare(rows, baseline="level=1").ratio.dropna()) == [9]
assert sbcvirt.trim(rows, rule="warmup:1", by=None, value="value").kept.sum() == 2
assert len(sbcvirt.fairness(rows)) == 4
assert study.power(levels).empty
assert len(study.hardware()) == 1
study.figure(1, rows, x="level", title="work", label="Time")

assert "no-such-tool" in study.measure(original).gap.iloc[0]
assert len(study.gaps()) == 1
of_frames = sbcvirt.frame_statistics(study.measure(stand_in), deadline=0.05, warmup=1, percentiles=(50,))
assert of_frames.set_index("statistic").value["missed"] == 50
study.finish()

assert len(sbcvirt.load("results")) == 11
assert len(sbcvirt.load("results", gaps=True, tainted="keep")) == 12

# The sample, with no board.
study = sbcvirt.Study("start_here", out="report")
cpu = study.experiment("cpu", "sysbench", systems=["native", "docker"], repetitions=8)
rows = study.measure(cpu).query("metric == 'events'")
figure = study.figure(
    "cpu",
    rows,
    x="platform",
    panels="board",
    kind="bar",
    title="sysbench",
    label="Prime searches",
    x_label="Platform",
    note="A note.",
    unit="1/s",
    share_y=True,
    trim="minmax",
    suffix="_trimmed",
    runs=True,
    reference=("goal", 3000),
)
assert figure.axes
comparisons = sbcvirt.compare(rows, baseline="native", margin=5, trim="none", missing_ok=True)
assert {"overhead_percent", "overhead_low", "overhead_high", "verdict", "runs_needed", "note"} <= {
    *comparisons
}
assert {"warning", "detail"} <= {*sbcvirt.diagnose(rows, by=None, value="value", trim="none")}
sbcvirt.show(comparisons, without="study,experiment")
study.overhead("CPU", rows, baseline="native")

assert sbcvirt.about(7, high=15) == (5, 18.75)
claim = study.claim(
    1,
    "Docker costs less than everything",
    comparisons,
    accepted=(-inf, 100),
    quantity="overhead_percent",
    label="overhead, %",
    paper="little",
    hardware=".",
    only={"platform": "docker"},
    missing="Docker did not run.",
)
assert len(claim.rows) == len(comparisons)
assert len(study.verdicts()) == 1
study.finish()
assert set(sbcvirt.Study("noronha2018").published("stream").origin) == {"published"}

sides = sbcvirt.SideBySide(
    {"before": "sample:start_here", "after": "results"},
    out="sides",
    boards="",
    experiments="cpu,levels",
    platforms="",
    margin=5,
    trim="none",
    tainted="keep",
)
assert set(sides.rows.source) == set(sides.contents().source) == {"before", "after"}
assert "verdict" in sides.changes("source=before")
overheads = sides.overheads()
assert list(sides.figures("overheads", overheads, "Each platform"))
sides.save(overheads=overheads)

# A saved output.
parsed = sbcvirt.parse("sysbench", "events per second: 812.25\n")
assert parsed.to_dict("records") == [{"metric": "events", "variant": "", "value": 812.25, "unit": "1/s"}]
assert issubclass(ParseError, SbcvirtError)
