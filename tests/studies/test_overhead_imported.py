"""The overhead notebook on imported results, which it shows as `sbcvirt compare` finds them."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import sbcvirt
from sbcvirt.report import chart, opening
from sbcvirt.report.boards import boards_of
from sbcvirt.report.findings import Findings
from sbcvirt.study import imported
from sbcvirt.support import resources
from tests.command import run
from tests.helpers import CHECKOUT, cli
from tests.studies.in_process import run_cells

RUNS = np.array([1, 1.01, 0.99, 1.005, 0.995])
TESTS = [
    *({"benchmark": "sysbench", "metric": "events", "unit": "1/s", "threads": n} for n in (1, 4)),
    *({"benchmark": "dd", "metric": "throughput", "unit": "MB/s", "direction": d} for d in ("read", "write")),
    {"benchmark": "app", "metric": "faults", "unit": "count", "better": "lower"},
    {"benchmark": "app", "metric": "load", "unit": "%", "better": "neither"},
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(*systems, tests=TESTS, runs=5):
    """Made up. Each system is its platform, its values against 100, and its other columns."""
    parts = [
        pd.DataFrame(
            {"board": "pi", "platform": platform, **test, **dict(*more), "value": value * RUNS[:runs]}
        )
        for platform, value, *more in systems
        for test in tests
    ]
    pd.concat(parts).to_csv("table.csv", index=False)
    assert run("import", "table.csv", "--out", "mine").status == 0


def report(draw=False, data="mine", **parameters):
    """The notebook's variables, and the boards of its answer."""
    with pytest.MonkeyPatch.context() as patch:
        if not draw:
            patch.setattr(imported.Imported, "figures", lambda _: {})
        variables, _ = run_cells("overhead", draw=False, data=str(data), **parameters)
    findings = variables["study"]._conclusions.findings("none", pd.DataFrame())
    return variables, boards_of([Findings.from_json(findings.to_json())])


def words(boards):
    return " ".join(opening.as_text(boards).split())


def texts(figure, gid):
    return [text.get_text() for text in figure.findobj(lambda artist: artist.get_gid() == gid)]


def figures(variables):
    return {name: kept.figure for name, kept in variables["study"]._figures._kept.items()}


def advised(boards):
    """The parameter that the advised command sets."""
    (command,) = {line for line in opening.as_text(boards).splitlines() if line.startswith("sbcvirt run")}
    *start, name, value = shlex.split(command)
    assert start == ["sbcvirt", "run", "overhead", "--data", "mine", "-p"]
    return {name: value}


def test_a_table_and_logs_give_a_report_of_what_was_imported_and_of_nothing_else():
    case = CHECKOUT / "tests/importing/cases/overhead-report"
    run("import", case / "times.csv", "--board", "pi4", "--out", "mine")
    run("import", case / "logs", "--out", "mine")
    done = cli("run", "overhead", "--data", Path("mine").resolve(), "--out", Path("report").resolve())
    assert done.returncode == 0, done.stderr
    page = BeautifulSoup(Path("report/report.html").read_text(encoding="utf-8"), "html.parser")
    for text in (done.stdout, page.find(id="answer").get_text()):
        for numbers in (
            "30 to 31.5 s, 5.0% more time",
            "4,000 to 3,800 MIPS, 5.3% more time",
            "8,000 to 7,600 MIPS, 5.3% more time",
        ):
            assert numbers in " ".join(text.split())
    assert set(pd.read_csv("report/exports/answer.csv").verdict) == {"slower"}
    assert set(pd.read_csv("report/summary.csv").benchmark) == {"sevenzip", "times"}
    assert len(page.find(id="figures")("img")) == 2
    for untrue in (
        "pilot",
        "round",
        "one core",
        "missing",
        "Not measured",
        "no rows",
        "20 minutes",
        "averages",
    ):
        assert untrue not in page.main.get_text()


def test_every_board_system_and_level_has_the_numbers_and_verdict_of_compare():
    systems = [("native", 100, {}), ("gvisor", 50, {}), ("docker", 101, {"network": "host"})]
    systems += [("docker", 104.5, {"network": "bridge"})]
    save(
        *((name, value, more | {"board": board}) for name, value, more in systems for board in ("pi", "rock"))
    )
    variables, boards = report(draw=True)
    expected = run("compare", "mine").table
    assert list(variables["compared"].verdict) == list(expected.verdict)
    lines = [(b.name, round(x.overhead, 6), x.verdict) for b in boards for x in b.lines]
    directed = expected.dropna(subset="overhead_percent").round(6)
    assert sorted(lines) == sorted(directed[["board", "overhead_percent", "verdict"]].itertuples(False))
    assert len({(x.platform, x.resource) for x in boards[0].lines}) == 15
    assert "Neither higher nor lower is better: app load (100 to 50 %)" in words(boards)
    drawn = figures(variables)
    assert len(texts(drawn["overhead_imported_overheads"], "verdict")) == len(expected) == 36
    values = drawn["overhead_imported_values"]
    assert len(texts(values, "side")) == 48 and "app faults (lower is better)" in texts(values, "heading")
    assert [bar.get_width() for bar in values.axes[0].patches[:2]] == pytest.approx([100 / 1.045] * 2)


@pytest.mark.parametrize(
    ("systems", "parameter", "said"),
    [
        (
            [("container", 100), ("vm", 50)],
            {"baseline": "container"},
            "vm has 6 results compared with container",
        ),
        (
            [("native", 100), ("native", 50, {"board": "rock"})],
            {"baseline": "board=pi"},
            "pi This board is the",
        ),
        (
            [("docker", 100, {"network": "bridge"}), ("docker", 50, {"network": "host"})],
            {"baseline": "network=bridge"},
            "Docker, host network has 6 results compared with network=bridge",
        ),
        (
            [("native", 100, {"tool_version": "0.4.12"}), ("lxc", 50, {"tool_version": "1.0.20"})],
            {"changed": "tool_version"},
            "LXC has 6 results compared with the bare board. Slower",
        ),
    ],
)
def test_with_no_verdict_it_gives_the_values_and_the_command_that_gives_one(systems, parameter, said):
    save(*systems)
    _, boards = report()
    assert advised(boards) == parameter and "50 MB/s" in words(boards) and "Slower" not in words(boards)
    assert ("versions of the tool (0.4.12, 1.0.20)" in words(boards)) == ("changed" in parameter)
    _, boards = report(**parameter)
    assert said in words(boards) and "sbcvirt run" not in words(boards)
    assert sorted(round(x.overhead) for b in boards for x in b.lines) == [-50, 100, 100, 100, 100]


def test_one_run_gives_numbers_and_no_verdict():
    save(("native", 100), ("lxc", 80), runs=1)
    _, boards = report(draw=True)
    assert {line.verdict for line in boards[0].lines} == {"no interval"}
    assert "dd throughput, direction=read (100 to 80 MB/s, 25% more time)" in words(boards)


def test_one_platform_gives_its_values():
    save(("native", 100))
    variables, boards = report(draw=True)
    assert list(figures(variables)) == ["overhead_imported_values"]
    assert "Native has 6 results" in words(boards) and "There is nothing to compare." in words(boards)


def test_a_result_that_fell_to_zero_or_has_no_counterpart_is_named():
    save(("native", 100), ("lxc", 0), tests=TESTS[:1])
    Path("more.csv").write_text("board,platform,benchmark,metric,unit,value\npi,kvm,boot,time,s,7\n", "utf-8")
    run("import", "more.csv", "--out", "mine")
    said = words(report(draw=True)[1])
    assert "0 in every run" in said and "KVM has 1 result that could not be compared: boot time (7 s)" in said


def test_two_baselines_and_two_zeros_are_told_from_no_baseline():
    save(("native", 100, {"size": 1}), ("native", 90, {"mode": "a"}), ("lxc", 80, {"size": 1, "mode": "a"}))
    assert "because the baseline has more than one matching result" in words(report()[1])
    shutil.rmtree("mine")
    save(("native", 0), ("lxc", 0), tests=TESTS[4:5])
    assert "Zero on both sides: app faults" in words(report(draw=True)[1])


def test_a_table_is_read_without_an_import_and_its_own_gaps_are_kept():
    save(("native", 100), ("lxc", 80), tests=TESTS[:1])
    gap = {"board": "pi", "platform": "kvm", "gap": "It crashed.", **TESTS[0]}
    pd.concat([pd.read_csv("table.csv"), pd.DataFrame([gap])]).to_csv("table.csv", index=False)
    variables, boards = report(draw=True, data="table.csv")
    assert "sysbench events (100 to 80 per second, 25% more time)" in words(boards)
    assert list(variables["study"].gaps().gap) == ["It crashed."]


def test_many_series_keep_the_answer_short_and_leave_no_benchmark_out(monkeypatch):
    monkeypatch.setattr(imported, "_MOST_PAGES", 1)
    rate = {"benchmark": "ciphers", "metric": "rate", "unit": "MB/s"}
    save(
        ("native", 100), ("lxc", 80), tests=[*(rate | {"size": n, "kib": n} for n in range(100)), *TESTS[:4]]
    )
    variables, boards = report(draw=True)
    assert len(boards[0].lines) == len(variables["compared"]) == 104 and len(words(boards)) < 500
    names = texts(chart.draw(boards[0]), "side")
    assert len(names) == 20 and {name.split()[0] for name in names} == {"ciphers", "dd", "sysbench"}
    assert "kib" not in words(boards)  # the size tells them apart
    assert "74 more quantities" in texts(figures(variables)["overhead_imported_overheads"], "footnote")[0]


def test_measured_runs_keep_their_answer_beside_imported_ones_of_the_same_board():
    shutil.copytree(resources.SAMPLE / "overhead", "mine")
    before = report()[1]
    save(("native", 100, {"board": "lab-debian"}), ("lxc", 80, {"board": "lab-debian"}))
    variables, (ours, *measured) = report()
    assert words(measured) == words(before)
    assert (ours.origin, len(ours.lines), ours.absent) == ("imported", 5, [])
    assert list(variables["compared"].verdict) == list(
        run("compare", "mine").table.query("origin == 'imported'").verdict
    )


def test_platforms_of_any_name_can_be_chosen():
    save(("native", 100), ("vm", 80), ("lxc", 90))
    assert {line.kind for line in report(platforms="native,vm")[1][0].lines} == {"vm"}
    assert set(report(experiments="disk")[0]["imported"].benchmark) == {"dd"}
    with pytest.raises(sbcvirt.SbcvirtError, match="Did you mean 'vm'"):
        report(platforms="native,vmm")


def test_a_paper_with_nothing_to_show_names_the_command_that_shows_it():
    save(("native", 100), ("lxc", 80), tests=TESTS[-2:])
    with pytest.raises(sbcvirt.SbcvirtError, match=r"run: sbcvirt run overhead --data mine$"):
        run_cells("noronha2018", draw=False, data="mine")


def test_so_does_one_whose_figure_has_no_place_for_a_factor():
    save(("native", 100, {"case": "a"}), ("native", 80, {"case": "b"}), tests=TESTS[:1])
    study = sbcvirt.Study("paper", data="mine")
    rows = study.measure(study.experiment("cpu", "sysbench", systems=["native"]))
    with pytest.raises(sbcvirt.SbcvirtError, match=r"differ in 'case'.*`sbcvirt run overhead`"):
        study.figure(1, rows, x="platform", title="", label="")


def test_another_studys_campaign_is_shown_too():
    variables, _ = report(data=resources.SAMPLE / "raho2015")
    expected = run("compare", resources.SAMPLE / "raho2015").table
    assert list(variables["compared"].dropna(subset="mean").verdict) == list(expected.verdict)


def test_a_baseline_with_nothing_imported_is_refused():
    with pytest.raises(sbcvirt.SbcvirtError, match="are for imported results"):
        run_cells("overhead", draw=False, baseline="lxc")


def test_run_compare_prints_its_answer():
    done = cli("run", "compare", "--out", Path("report").resolve())
    assert done.stdout.startswith("Of 10 results compared with the baseline, 2 are slower")
