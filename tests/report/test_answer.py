"""From a study's rows to each board's numbers, words and figure."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sbcvirt
from sbcvirt.figures.comparisons import named_lines
from sbcvirt.report import answer, chart, opening, side_words, words
from sbcvirt.report.boards import boards_of
from sbcvirt.report.overheads import overheads
from tests.report.made_up import Parsed, findings, in_words, lines_of, runs


def lines_for(rows, resource="CPU", baseline="native"):
    return answer.lines(overheads(resource, rows, baseline, "none").assign(study="small"))


def numbers(line):
    return line.overhead, line.low, line.high


def test_one_test_gives_what_compare_gives():
    rows = runs({"native": 10, "kvm": 13}, noise=0.1)
    expected = sbcvirt.compare(rows).iloc[0][["overhead_percent", "overhead_low", "overhead_high"]]
    (line,) = lines_for(rows)
    assert numbers(line) == pytest.approx(tuple(expected))
    assert list(line.tests.n) == [5]


def test_each_benchmark_counts_once_in_a_geometric_mean():
    many = [runs({"native": 1, "kvm": 4}, benchmark="a", size=size) for size in range(3)]
    (line,) = lines_for(pd.concat([*many, runs({"native": 1, "kvm": 1}, benchmark="b")]))
    assert line.overhead == pytest.approx(100)
    assert in_words([line])["KVM"].startswith("is slower for CPU (+100%).")


def test_an_average_that_hides_a_dear_test_gives_the_range_of_all_its_tests():
    """The highest is too noisy to be shown to cost anything, and must still be named."""
    tests = [
        runs({"native": 1, "lxc": by}, size=size) for size, by in enumerate([0.9, 1, 1, 1, 1, 1, 1.28, 1.41])
    ]
    (line,) = lines_for(pd.concat([*tests, runs({"native": 1, "lxc": 1.59}, size=9, noise=0.6)]))
    said = "Its 9 tests of CPU range from \N{MINUS SIGN}10 to +59%, and the highest is job (time, size=9)."
    assert said in in_words([line])["LXC"]


@pytest.mark.parametrize(
    ("percent", "said"),
    [(0.4, "is within 5% of the baseline for CPU (+0.4%)."), (12, "is slower for CPU (+12%).")],
)
def test_a_published_number_is_called_slower_only_beyond_the_margin(percent, said):
    printed = runs({"lxc": 1}, n=1, origin="published").assign(overhead_percent=percent)
    assert in_words(lines_for(printed)) == {"LXC": said}


def test_only_runs_of_their_own_narrow_the_interval():
    def width(rows):
        (line,) = lines_for(rows)
        return np.log((100 + line.high) / (100 + line.low))

    one = runs({"native": 1, "kvm": 2}, noise=0.1)
    apart = pd.concat(runs({"native": 1, "kvm": 2}, noise=0.1, size=size) for size in range(4))
    assert width(apart) == pytest.approx(width(one) / 2)
    assert width(pd.concat(one.assign(size=size) for size in range(4))) == pytest.approx(width(one))
    one_baseline = pd.concat([one[one.platform == "native"], apart[apart.platform == "kvm"]])
    assert width(one_baseline) == pytest.approx(width(one))


def test_the_averages_interval_covers_the_truth():
    """Each board is a trial: three sizes of unequal spread, whose runs give two metrics that err together."""
    trials, random = 200, np.random.default_rng(1)
    levels = {
        "board": range(trials),
        "platform": ["native", "kvm"],
        "size": [1, 2, 3],
        "repetition": range(5),
    }
    one = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    value = np.where(one.platform == "kvm", 1.2, 1) * random.normal(1, 0.02 * one["size"])
    one = one.assign(benchmark="job", unit="s", value=value, run_id=one.index)
    table = overheads("CPU", pd.concat(one.assign(metric=name) for name in "ab"), "native", "none")
    ends = [answer._average(own)[1:] for _, own in table.assign(study="small").groupby("board")]
    assert np.mean([low < 20 < high for low, high in ends]) >= 0.93


@pytest.mark.parametrize(
    ("rows", "verdict", "said"),
    [
        (runs({"native": 1, "lxc": 1.02}), "equivalent", "has almost no overhead (within 5%) for CPU."),
        (runs({"native": 1, "lxc": 0.8}), "faster", "is faster for CPU (\N{MINUS SIGN}20%)."),
        (
            runs({"native": 1, "lxc": 1.02}, noise=0.3),
            "inconclusive",
            "has no clear result yet. Inconclusive: CPU.",
        ),
        (
            runs({"native": 1, "lxc": 1.02}, n=1),
            "no interval",
            "was within 5% of the baseline for CPU (+2.0%), but a single run gives no confidence interval.",
        ),
        (
            runs({"native": 1, "lxc": 2}, link="wifi"),
            "not comparable",
            "cannot be judged for CPU, because the board uses Wi-Fi, whose speed varies too much.",
        ),
    ],
)
def test_verdicts_in_words(rows, verdict, said):
    found = lines_for(rows)
    assert ([line.verdict for line in found], in_words(found)) == ([verdict], {"LXC": said})


@pytest.mark.parametrize(
    ("unit", "better", "start", "amount"),
    [
        ("MB/s", "higher", "Slower:", "25% more time"),
        ("s", "lower", "Faster:", "20% less time"),
        ("B", "lower", "Better:", "20% less"),
        ("score", "higher", "Worse:", "20% less"),
        ("1/s", "lower", "Better:", "20% less"),
    ],
)
def test_only_a_speed_is_called_slower_or_faster(unit, better, start, amount):
    rows = runs({"native": 20, "lxc": 16}).assign(unit=unit, better=better)
    lines = named_lines(sbcvirt.compare(rows), rows)
    assert dict(side_words.of_comparisons(lines, "the bare board", 5))[start].endswith(f"means {amount}.")
    ((_, said),) = side_words.of_systems(lines, "the bare board", 5)
    assert start in said and said.endswith(f", {amount}).")


def test_an_average_of_sizes_is_better_and_not_faster():
    rows = runs({"native": 20, "lxc": 16}).assign(unit="B")
    assert in_words(lines_for(rows, "memory use")) == {"LXC": "is better for memory use (\N{MINUS SIGN}20%)."}


def test_a_test_under_unequal_conditions_stays_out_of_the_average():
    unfair = runs({"native": 1, "lxc": 9}, benchmark="b").assign(governor=lambda rows: rows.platform)
    (line,) = lines_for(pd.concat([runs({"native": 1, "lxc": 1.5}), unfair]))
    assert (line.overhead, line.verdict) == (pytest.approx(50), "slower")


def test_networks_nesting_and_other_baselines_are_named():
    guests = [runs({"lxc": 2}, network=name) for name in ("bridge", "macvlan")]
    rows = pd.concat([runs({"dom0": 1}), *guests, runs({"docker": 3}, inside="kvm")])
    assert [(line.platform, line.subject) for line in lines_for(rows, "Network", "dom0")] == [
        ("LXC against Xen Dom0", "network (macvlan)"),
        ("LXC against Xen Dom0", "network (veth bridge)"),
        ("Docker in KVM against Xen Dom0", "network"),
    ]


def test_the_meters_watts_of_the_same_runs_become_power(tmp_path):
    times = runs({"native": 1, "kvm": 1.5}, experiment="job")
    watts = times.assign(benchmark="power", metric="power", unit="W", meter="wall", value=times.value + 4)
    rows = pd.concat([times, watts, watts.assign(metric="idle_power", value=times.value**5)])
    found = lines_of(findings(tmp_path, rows, lambda study, own: study.overhead("cpu", own["job"])))
    assert in_words(found) == {"KVM": "is slower for CPU (+50%). It uses 10% more power (wall meter)."}
    assert answer.missing(found) == ["memory", "disk", "network"]


def test_a_study_that_tells_nothing_has_each_experiment_compared(tmp_path):
    (line,) = lines_of(findings(tmp_path, runs({"native": 1, "lxc": 1.5}, benchmark="gzip")))
    assert (line.resource, line.overhead) == ("gzip", pytest.approx(50))


def test_emulated_data_and_a_lone_platform_give_no_overhead(tmp_path):
    rows = pd.concat([runs({"native": 1, "kvm": 2}, "arm", origin="emulated"), runs({"lxc": 1})])
    boards = boards_of([findings(tmp_path, rows)])
    assert [(board.name, board.lines) for board in boards] == [("pi", []), ("arm", [])]


def test_rows_that_lack_a_column_are_refused():
    with pytest.raises(sbcvirt.SbcvirtError, match="Add board"):
        sbcvirt.Study("small").overhead("CPU", runs({"native": 1}).drop(columns="board"))


def test_among_thirty_comparisons_a_chance_difference_is_not_called_slower():
    lucky, plain = runs({"native": 1, "lxc": 1.1}, noise=0.07), runs({"native": 1, "lxc": 1}, noise=0.07)
    tables = [overheads(f"test {n}", plain if n else lucky, "native", "none") for n in range(30)]
    alone, among = (answer.lines(pd.concat(own).assign(study="small"))[0] for own in (tables[:1], tables))
    assert (alone.verdict, among.verdict, among.low > 0) == ("slower", "inconclusive", True)


@pytest.fixture
def board(tmp_path):
    """LXC is free for one test and dear for another, and KVM is still open in the first."""
    rounds = {"round_id": lambda rows: rows.repetition.astype(str)}
    job = runs({"native": 1, "lxc": 1.01, "kvm": 1.01}).assign(**rounds)
    job.loc[job.platform == "kvm", "value"] *= [0.9, 1.1, 1, 0.95, 1.05]
    stream = runs({"native": 1, "lxc": 1.4}, benchmark="stream", link="loopback")
    costs = [
        runs({"lxc": value}, benchmark=benchmark).assign(metric=metric, unit=unit)
        for benchmark, metric, unit, value in [
            ("startup", "start_time", "s", 0.31),
            ("startup", "idle_memory", "B", -5000),
            ("daemons", "daemon_memory", "B", 113 * 2**20),
        ]
    ]

    def tell(study, own):
        study.overhead("CPU", own["job"])
        study.overhead("network throughput", own["stream"])

    found = findings(tmp_path, pd.concat([job, stream, *costs]), tell)
    (board,) = boards_of([replace(found, overheads=found.overheads.assign(round_seconds=60))])
    return board


def test_the_paper_profile_is_not_advised_a_time_budget_that_it_refuses(board):
    _, advice = words.paragraphs(replace(board, profiles=["paper"]))[-1]
    assert "a larger --repetitions" in advice and "--minutes" not in advice


def test_the_sentences_say_what_is_free_what_is_dear_what_a_guest_takes_and_what_is_open(board):
    (needed,) = sbcvirt.compare(
        runs({"native": 1, "kvm": 1.01}).assign(
            round_id=lambda rows: rows.repetition,
            value=lambda rows: rows.value * ([1] * 5 + [0.9, 1.1, 1, 0.95, 1.05]),
        )
    ).runs_needed
    assert words.paragraphs(board) == [
        (
            "LXC",
            "has almost no overhead (within 5%) for CPU.\nIt is slower for network throughput (+40%).\n"
            "A guest starts in 0.31 s and uses under 1 MiB of memory. The platform's daemons use 113 MiB.",
        ),
        ("KVM", f"has no clear result yet.\nInconclusive: CPU (needs about {needed - 5} more minutes)."),
        ("", words.NO_PEER),
        (
            "",
            "2 of 3 comparisons are decided. To decide the others, measure again with the same --out and, "
            "for example, --minutes 20.",
        ),
    ]


def test_the_terminal_and_the_notebook_have_the_same_sentences_and_a_name_stays_text(board):
    shown = opening.for_notebook([replace(board, name="<i>pi</i>")])
    page = Parsed(shown["text/html"])
    for _, text in words.paragraphs(board):
        text = " ".join(text.split())
        assert text in " ".join(shown["text/plain"].split()) and text in page.text
    assert "\nIt is slower" in shown["text/plain"] and "+100% means half the speed" in page.text
    assert "<i>pi</i>" in page.text and len(page.attributes("src")) == 1


def test_a_papers_board_never_passes_for_the_one_that_was_measured(board):
    boards = [replace(board, kind="published"), replace(board, kind="emulated")]
    assert opening.leading(boards, live=True) == boards[1:]
    boards[1] = replace(boards[1], from_sample=True)
    assert opening.as_text(opening.leading(boards, live=False)).startswith("The answer for pi (from a paper)")


@pytest.mark.parametrize(
    ("source", "facts", "title"),
    [
        ("boards", {"stand_in": "container"}, "lab-pi (Pi 4) (measured on a stand-in)"),
        ("sample", {"stand_in": "VM"}, "lab-pi (Pi 4) (recorded on a stand-in, not on your board)"),
        ("sample", {}, "lab-pi (Pi 4) (recorded, not on your board)"),
        ("boards", {}, "lab-pi (Pi 4)"),
    ],
)
def test_a_stand_in_is_known_by_its_facts_and_not_by_its_name_or_source(tmp_path, source, facts, title):
    found = findings(tmp_path, runs({"native": 1, "lxc": 2}, "lab-pi", model="Pi 4", **facts))
    (board,) = opening.leading(boards_of([replace(found, source=source)]), source == "boards")
    assert opening.as_text([board]).splitlines()[0] == f"The answer for {title}"
    (footnote,) = [text.get_text() for text in chart.draw(board).texts if text.get_gid() == "footnote"]
    assert f"lab-pi (Pi 4): measured{' on a stand-in' if facts else ''} (study: small)" in " ".join(
        footnote.split()
    )


def test_a_papers_conclusion_leads_and_its_worst_cases_enter_no_average(tmp_path):
    def tell(study, own):
        study.overhead("CPU", own["job"])
        study.overhead(
            "memory", runs({"lxc": 1}, "theirs", n=1, origin="published").assign(overhead_percent=1)
        )
        study.paper_conclusion("Their boards", "Little is lost.", worst_cases=["One lost 50%.", "One 7%."])

    found = replace(findings(tmp_path, runs({"native": 1, "lxc": 2}), tell), source="sample")
    boards = boards_of([found])
    assert [(board.name, len(board.lines)) for board in boards] == [
        ("Their boards", 0),
        ("theirs", 1),
        ("pi", 1),
    ]
    assert opening.as_text(opening.leading(boards, live=False)).split("\n\n") == [
        "The answer for Their boards (from a paper)",
        "The paper (small) concludes: Little is lost.",
        "The worst single results in the paper: One lost 50%. One 7%.",
    ]


def test_the_figure_shows_the_numbers(board):
    figure = chart.draw(board)

    def drawn(kind):
        return [tuple(line.get_xdata()) for ax in figure.axes for line in ax.lines if line.get_gid() == kind]

    def written(kind):
        return [text.get_text() for text in figure.texts if text.get_gid() == kind]

    assert [point + ends for point, ends in zip(drawn("overhead"), drawn("interval"), strict=True)] == [
        numbers(line) for own in answer.by_platform(board.lines).values() for line in own
    ]
    assert (written("heading"), written("verdict")) == (["LXC", "KVM"], ["+1.0%", "+40%", "+0.7%?"])
    assert written("side")[:3] == ["CPU", "Network throughput", "Start-up time"]
    assert written("fact")[:3] == ["0.31 s", "under 1 MiB", "113 MiB"]
    assert "loopback" in written("footnote")[0]
