"""Figures, read back from what was drawn. Every number here is made up."""

import base64
import io
from itertools import combinations, product

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pytest
import seaborn as sns
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from nbclient import NotebookClient

from sbcvirt import compare, palette, per_run
from sbcvirt.analysis.summary import summarize
from sbcvirt.figures import drawing
from sbcvirt.figures.page import rendered
from sbcvirt.support.errors import SbcvirtError
from tests.figures.marks import changes, dots, footnote, marks, printed, stamp, tagged, unwrapped
from tests.helpers import NO_WARNINGS

pytestmark = NO_WARNINGS

PLAIN = {"Native": ("native", None), "LXC": ("lxc", None)}
NETWORKED = {
    "Native": ("native", None),
    "LXC, veth bridge": ("lxc", "bridge"),
    "LXC, macvlan": ("lxc", "macvlan"),
}


def table(systems=PLAIN, n=5, **factors):
    factors = {"board": ["one"], "instances": [1, 2, 4], "repetition": range(n)} | factors
    rows = pd.DataFrame(
        {"platform": platform, "network": network, **dict(zip(factors, levels, strict=True))}
        for (platform, network), *levels in product(systems.values(), *factors.values())
    )
    values = np.random.default_rng(0).uniform(8, 12, len(rows))
    fixed = {
        "benchmark": "b",
        "metric": "time",
        "unit": "s",
        "origin": "measured",
        "health": "ok",
        "gap": None,
    }
    return rows.assign(**{name: fixed[name] for name in fixed if name not in rows}, value=values)


def missing(rows, where, reason):
    return rows.assign(value=rows["value"].mask(where), gap=rows["gap"].mask(where, reason))


def drawn_with_caption(rows, **options):
    return drawing.draw(rows, **{"x": "instances", "title": "Title", "label": "Time"} | options)[:2]


def draw(rows, **options):
    return drawn_with_caption(rows, **options)[0]


def caption(rows, **options):
    return drawn_with_caption(rows, **options)[1]


@pytest.mark.parametrize("kind", ["bar", "line", "strip"])
@pytest.mark.parametrize("trim", ["none", "minmax"])
def test_marks_are_those_of_summarize(kind, trim):
    rows = table(NETWORKED, n=6, board=["one", "two"], clock=["cpu", "wall"], instance=[1, 2]).assign(
        combine="sum"
    )
    rows = rows.sample(frac=1, random_state=0)
    drawn = marks(draw(rows, kind=kind, panels=["clock", "board"], trim=trim, unit="ms"))
    drawn = drawn.set_index(["panel", "series", "x"])
    names = {network: name for name, (_, network) in NETWORKED.items()}
    expected = summarize(rows, trim=trim)
    assert len(drawn) == len(expected) == 36
    for row in expected.itertuples():
        mark = drawn.loc[f"{row.clock}, {row.board}", names.get(row.network, "Native"), row.instances]
        assert [mark.y, mark.low, mark.high] == pytest.approx(
            [1e3 * row.mean, 1e3 * row.ci_low, 1e3 * row.ci_high]
        )


@pytest.mark.parametrize(
    ("own", "shown", "factor", "words"),
    [
        ("s", "\u00b5s", 1e6, "Time (\u00b5s)\nlower is better"),
        ("MB/s", "MiB/s", 1 / 1.048576, "Time (MiB/s)\nhigher is better"),
        ("Mbit/s", "Gbit/s", 1e-3, "Time (Gbit/s)\nhigher is better"),
        ("MB/s", "Mbit/s", 8, "Time (Mbit/s)\nhigher is better"),
        ("%", None, 1, "Time (%)"),
    ],
)
def test_units(own, shown, factor, words):
    figure = draw(table().assign(unit=own, value=2.0), unit=shown)
    assert list(marks(figure).y) == pytest.approx([2 * factor] * 6)
    assert figure.axes[0].get_ylabel() == words
    assert figure.axes[0].get_ylim()[0] == 0


def test_panels_may_differ_in_unit_and_direction():
    rows = pd.concat([table(), table().assign(metric="use", unit="%", better="lower")])
    labels = [ax.get_ylabel() for ax in draw(rows, panels="metric").axes]
    assert labels == ["Time (s)\nlower is better", "Time (%)\nlower is better"]
    with pytest.raises(SbcvirtError, match="cannot show % and s"):
        draw(rows, panels="metric", share_y=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "differ in 'direction'"),
        ({"panels": "directon"}, "Did you mean 'direction'"),
        ({"panels": "direction", "unit": "MB/s"}, "cannot be shown in 'MB/s'"),
        ({"panels": ["direction", "board", "metric"]}, "one column, or two"),
        ({"kind": "pie"}, "Unknown kind"),
        ({"errorbar": "se"}, "errorbar must be"),
        ({"panels": "direction", "size": 340}, "from 1.5 to 50 inches"),
        ({"panels": "direction", "size": (3.4, 1.5), "title": "Long " * 30}, "no room"),
        ({"panels": "direction", "palette": "pretty"}, "palette cannot be used"),
        ({"panels": "direction", "ax": Figure().add_subplot()}, "has 2 panel"),
        ({"panels": "direction", "change": pd.DataFrame()}, "result of `compare`"),
        ({"trim": "most"}, "Unknown trimming rule"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(SbcvirtError, match=message):
        draw(table(direction=["in", "out"]), **options)


def test_equal_lines_stand_at_their_true_place_with_markers_that_hide_none():
    ax = draw(table(instances=[1, 2, 4, 8, 16]).assign(value=3.0), kind="line").axes[0]
    native, lxc = (line for line in ax.lines if line.get_gid() == "line")
    assert ax.get_xscale() == "log"
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["1", "2", "4", "8", "16"]
    assert list(native.get_xdata()) == list(lxc.get_xdata()) == [1, 2, 4, 8, 16]
    assert lxc.get_markerfacecolor() == "none"
    assert native.get_marker() != lxc.get_marker()


def test_a_platform_keeps_its_look_whatever_stands_beside_it():
    def looks(systems):
        bars = draw(table(systems, instances=[1])).axes[0].patches
        return {bar.get_label(): (to_hex(bar.get_facecolor()), bar.get_hatch()) for bar in bars}

    few = {"LXC, macvlan": ("lxc", "macvlan"), "mine": ("mine", None)}
    many = looks(PLAIN | NETWORKED | few | {"Docker": ("docker", None), "KVM": ("kvm", None)})
    assert looks(few).items() < many.items()
    assert len({colour for colour, _ in many.values()}) == len(many) == 7


def test_bars_of_platforms_stand_over_their_names():
    ax = draw(table(PLAIN | {"Docker": ("docker", None)}, instances=[1]), x="platform").axes[0]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["Native", "LXC", "Docker"]
    assert [bar.get_center()[0] for bar in ax.patches] == pytest.approx(ax.get_xticks())


def test_other_series_and_the_order_of_categories():
    rows = table({"": ("lxc", None)}, board=["pi10", "pi4"], size=["small", "large"], instances=[1])
    rows["size"] = pd.Categorical(rows["size"], ["small", "large"])
    drawn = marks(draw(rows, x="size", series="board"))
    assert list(drawn.series + " " + drawn.x) == ["pi4 small", "pi4 large", "pi10 small", "pi10 large"]


def test_the_caption_says_where_the_numbers_came_from_and_the_footnote_is_one_line():
    rows = table(n=7).iloc[1:].assign(sizes="primes=100", model="Pi 4 Model B")
    figure, words = drawn_with_caption(rows, trim="minmax", note="A note.")
    assert words == (
        "A note. one (Pi 4 Model B): measured. Means of n = 4 to 5 runs. Trimming: minmax, which dropped 12 "
        "values in all. Error bars: 95% confidence intervals. Settings: primes=100."
    )
    assert footnote(figure) == "one: measured. n = 4 to 5, 95% CI."
    assert not stamp(figure)
    crowded = table(board=[f"a board with a long name, {n}" for n in range(3)]).assign(stand_in="container")
    assert footnote(draw(crowded, panels="board", size=3.4)) == "Measured on a stand-in. n = 5, 95% CI."


def test_single_emulated_values():
    figure = draw(table(n=1).assign(origin="emulated"))
    assert marks(figure).low.isna().all()
    assert footnote(figure) == "one: emulated."
    assert stamp(figure) == "EMULATED"


def test_tainted_runs_are_flagged_and_counted_once():
    rows = table(instance=[1, 2])
    rows["run_id"] = rows.index // 2
    rows.loc[rows.run_id == 0, "health"] = "tainted: clock, swapping"
    rows.loc[rows.run_id == 29, "health"] = "unknown"
    figure, words = drawn_with_caption(rows)
    assert marks(figure).query("tainted")[["series", "x"]].to_numpy().tolist() == [["Native", 1]]
    assert "Includes 1 tainted run: clock (1), swapping (1)." in words
    assert "health unknown in 1 run." in words


@pytest.mark.parametrize("kind", ["bar", "line"])
def test_a_gap_is_marked_and_never_zero(kind):
    rows = table()
    rows = missing(rows, (rows.platform == "lxc") & (rows.instances == 2), "LXC 5.0 failed. Fix it.")
    figure, words = drawn_with_caption(missing(rows, rows.index == 0, "The board was lost."), kind=kind)
    drawn = marks(figure)
    assert drawn[drawn.y.isna()][["series", "x"]].to_numpy().tolist() == [["LXC", 2]]
    assert "No data for LXC (Instances: 2): LXC 5.0 failed." in words
    assert (drawn.y > 0).sum() == 5
    assert "Some runs are missing from 1 result. The board was lost." in words
    assert "Fix it" not in words
    stretches = [len(line.get_xdata()) for line in figure.axes[0].lines if line.get_label() == "LXC"]
    assert stretches == ([1, 1] if kind == "line" else [])


def test_a_gap_without_a_factor_stands_for_all_its_values():
    rows = table(NETWORKED, board=["one", "two"], direction=["in", "out"], instances=[1])
    lost = (rows.board == "two") & (rows.network != "bridge").fillna(True)
    rows = missing(rows, lost, "No peer.").assign(direction=rows.direction.mask(lost))
    drawn = marks(draw(rows, x="board", panels="direction"))
    gaps = set(drawn[drawn.gap != ""][["panel", "series", "x"]].itertuples(index=False, name=None))
    assert gaps == set(product(["in", "out"], ["Native", "LXC, macvlan"], ["two"]))
    assert len(drawn) == 12


@pytest.mark.parametrize("kind", ["bar", "line"])
def test_nothing_to_draw_still_draws_and_says_why(kind):
    rows = table()
    gaps = missing(rows, rows.index >= 0, "No peer.")
    figure, words = drawn_with_caption(gaps, kind=kind, panels=["direction", "board"], change=True)
    assert marks(figure).empty and "No data for Native; LXC: No peer." in words
    for empty in (rows.iloc[:0], pd.DataFrame()):
        figure, words = drawn_with_caption(empty, kind=kind, panels="board")
        assert marks(figure).empty
        assert "Nothing was measured" in words


@pytest.mark.parametrize("options", [{"x": "board"}, {"panels": "board"}, {"series": "board"}])
def test_awkward_names_stay_text_on_the_page_and_apart(options):
    boards = [
        "_first",
        r"$\nonsense{$",
        "pi@192.168.100.200:2222",
        "Raspberry Pi 4 Model B Rev 1.4 " * 2 + "B",
    ]
    figure = draw(table({"": ("lxc", None)}, board=boards, instances=[1]), title=r"$\no{$ " * 20, **options)
    figure.savefig(io.BytesIO(), format="png", dpi="figure")
    texts = [*figure.texts, *figure.legends[0].get_texts()]
    for ax in figure.axes:
        texts += [ax.title, *ax.get_xticklabels()]
    assert set(boards) <= {unwrapped(text.get_text()) for text in texts}
    assert all(
        figure.bbox.contains(*corner) for text in texts for corner in text.get_window_extent().corners()
    )
    level = [text.get_window_extent() for text in texts if text.get_text() and not text.get_rotation()]
    assert not any(one.overlaps(other) for one, other in combinations(level, 2))


def test_saving_is_reproducible_and_leaves_matplotlib_alone():
    others = pyplot.get_fignums()  # left open by notebooks that earlier tests ran
    first, figure = rendered(draw(table(NETWORKED))), draw(table(NETWORKED))
    with matplotlib.rc_context({"font.size": 30, "savefig.bbox": "tight"}):
        settings = dict(matplotlib.rcParams.copy())
        draw(table())
        figure._repr_png_()
        second = rendered(figure)
        assert dict(matplotlib.rcParams.copy()) == settings
    assert pyplot.get_fignums() == others
    assert first == second and first.keys() == {"png", "pdf"}
    pdf = second["pdf"]
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"Date" not in pdf
    assert pyplot.imread(io.BytesIO(second["png"])).shape[1] == round(200 * figure.get_figwidth())


def test_a_notebook_shows_one_small_png_with_or_without_pyplot(tmp_path):
    table(board=list("abcd")).to_csv(tmp_path / "rows.csv", index=False)
    cells = [
        "import pandas; from sbcvirt.figures.drawing import draw\n"
        "rows = pandas.read_csv('rows.csv')\n"
        "show = lambda: draw(rows, x='instances', panels='board', title='T', label='L').figure",
        "show()",
        "from matplotlib import pyplot; pyplot.close(pyplot.figure())",
        "show()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, kernel_name="python3", resources={"metadata": {"path": tmp_path}}).execute()
    (first,), (second,) = notebook.cells[1].outputs, notebook.cells[3].outputs
    assert first.data == second.data
    assert 5_000 < len(base64.b64decode(first.data["image/png"])) < 50_000


def test_every_kind_of_system_has_a_name_and_a_look_of_its_own():
    systems = {
        "Docker": ("docker", "nat", None, None),
        "Docker in KVM": ("docker", "nat", "kvm", None),
        "Docker, host network": ("docker", "host", None, None),
        "Docker, macvlan": ("docker", "macvlan", None, None),
        "KVM, vhost off": ("kvm", "bridge", None, False),
        "KVM, vhost on": ("kvm", "bridge", None, True),
        "KVM, routed": ("kvm", "routed", None, None),
        "Xen Dom0": ("dom0", None, None, None),
        "Xen DomU": ("xen", "bridge", None, None),
        "mine (by SSH)": ("ssh:mine", None, None, None),
    }
    rows = pd.concat(
        table({"": system[:2]}, instances=[1]).assign(inside=system[2], vhost=system[3], value=float(number))
        for number, system in enumerate(systems.values(), 1)
    )
    figure = draw(rows)
    assert dict(marks(figure)[["series", "y"]].to_numpy()) == {name: n for n, name in enumerate(systems, 1)}
    assert len({(bar.get_facecolor(), bar.get_hatch()) for bar in figure.axes[0].patches}) == len(systems)


def test_a_gap_in_a_plain_container_is_not_put_down_to_a_nested_one():
    rows = table({"": ("docker", None)}, instances=[1], inside=[None, "kvm"])
    figure, words = drawn_with_caption(missing(rows, rows.inside.isna(), "No Docker."))
    assert list(marks(figure).series) == ["Docker in KVM"] and "No data for Docker: No Docker." in words


def test_each_board_has_its_sizes():
    rows = pd.concat([table().assign(sizes="events=100"), table(board=["slow"]).assign(sizes="events=1")])
    assert "Settings on one: events=100. Settings on slow: events=1." in caption(rows, panels="board")


def test_each_benchmark_is_named_with_its_sizes():
    rows = pd.concat([table().assign(sizes="events=1"), table().assign(benchmark="c", sizes="blocks=2")])
    assert "Settings: b events=1; c blocks=2." in caption(rows, panels="benchmark")


def test_a_very_wide_interval_does_not_flatten_the_bars():
    figure = draw(table(n=4, instances=[1]).assign(value=[0.1, 0.1, 0.1, 39.7, 9, 9, 9, 9.1]))
    assert marks(figure).high.max() > 40
    assert 20 < figure.axes[0].get_ylim()[1] < 25


def test_panels_convert_their_own_units():
    rows = pd.concat([table(), table().assign(metric="size", unit="B")]).assign(value=2.0**21)
    figure = draw(rows, panels="metric", label="", unit={"B": "MiB"})
    assert [ax.get_ylabel() for ax in figure.axes] == ["MiB\nlower is better", "s\nlower is better"]
    assert marks(figure).groupby("panel").y.max().to_dict() == {"size": 2, "time": 2**21}


def test_panels_of_many_bars_get_a_row_each():
    figure = draw(table(n=1, board=["one", "two"], instances=range(13)), panels="board")
    assert [ax.get_subplotspec().get_geometry()[:2] for ax in figure.axes] == [(2, 1)] * 2


def test_sizes_over_many_decades_get_log_axes_and_gaps_that_do_not_overlap():
    sizes = [*(2**n for n in range(21)), *(3 * 2**n for n in range(19))]
    rows = table(n=4, instances=sizes)
    lost = (rows.platform == "lxc") & (rows.instances > 1)
    rows = missing(rows.assign(value=rows.value * rows.instances), lost, "No LXC.")
    figure = draw(rows, kind="line", log_y=True)
    (ax,), drawn = figure.axes, marks(figure)
    assert (ax.get_xscale(), ax.get_yscale(), ax.get_ylim()[0]) == ("log", "log", 1)
    assert {"1", "4 Ki"} <= {tick.get_text() for tick in ax.get_xticklabels()}
    assert not ax.get_yticklabels(minor=True)
    assert sorted(drawn.high.dropna()) == pytest.approx(sorted(summarize(rows).ci_high))
    signs = [text.get_window_extent() for text in ax.texts]
    assert len(signs) > 5 and not any(one.overlaps(other) for one, other in combinations(signs, 2))


def test_runs_show_what_was_dropped():
    rows = table(instances=[1]).assign(value=[3.0, 1, 4, 50, 2, 7, 7, 9, 6, 8])
    ax = draw(rows, runs=True, trim="minmax", unit="ms").axes[0]
    assert dots(ax) == {"Native": [3000, 4000, 2000], "LXC": [7000, 7000, 8000]}
    assert dots(ax, "dropped") == {"Native": [1000, 50000], "LXC": [9000, 6000]}
    assert ax.get_ylim()[1] > 50000


def test_a_reference_is_converted_and_stretches_only_an_axis_that_is_near():
    rows = pd.concat([table().assign(value=4.0), table(board=["two"]).assign(value=1.0)])
    axes = draw(rows, panels="board", unit="ms", reference=("deadline", 5)).axes
    lines = [[line.get_ydata()[0] for line in ax.lines if line.get_gid() == "reference"] for ax in axes]
    assert lines == [[5000], []]


def test_oversubscription_is_said():
    rows = table(instances=[1], layout=["2c1p2i", "4c1p4i"])
    rows["oversubscribed"] = rows.layout.map({"4c1p4i": 2.0})
    assert "Oversubscribed in 4c1p4i: up to 2 instances per core." in caption(rows, x="layout")


def test_each_boards_panels_may_share_a_scale_of_their_own():
    rows = table(instances=[1], board=["one", "two"], clock=["cpu", "wall"])
    rows["value"] = rows.board.map({"one": 1.0, "two": 100.0}) * rows.clock.map({"cpu": 1, "wall": 2})
    tops = [ax.get_ylim()[1] for ax in draw(rows, panels=["board", "clock"], share_y="board").axes]
    assert tops == pytest.approx([2.14, 2.14, 214, 214])


@pytest.mark.parametrize("kind", ["bar", "line"])
def test_three_runs_are_dots_and_four_get_an_interval(kind):
    few, more = table(n=3, instances=[1]), table(n=4, instances=[1])
    figure = draw(few, kind=kind)
    assert marks(figure).low.isna().all()
    assert dots(figure.axes[0])["LXC"] == list(few.value[few.platform == "lxc"])
    figure = draw(more, kind=kind)
    assert marks(figure).low.notna().all() and not dots(figure.axes[0])


def test_error_bars_can_be_standard_deviations_or_none():
    rows = table(instances=[1])
    figure, words = drawn_with_caption(rows, errorbar="sd")
    assert list(marks(figure).eval("high - y")) == pytest.approx(list(summarize(rows).sd))
    assert "standard deviations" in words and "SD" in footnote(figure)
    assert marks(draw(rows, errorbar=None)).low.isna().all()


def test_a_box_spans_the_quartiles_of_the_runs_and_not_of_the_instances():
    rows = table(n=9, instances=[2], instance=[1, 2]).assign(combine="sum")
    (_, box) = tagged(draw(rows, kind="box").axes[0].patches, "box")
    runs = rows[rows.platform == "lxc"].groupby("repetition").value.sum()
    assert list(box.get_path().get_extents().intervaly) == pytest.approx(list(runs.quantile([0.25, 0.75])))


@pytest.mark.parametrize("x", ["instances", "platform"])
def test_a_system_that_is_absent_everywhere_gets_a_line_and_no_slot(x):
    rows = table(PLAIN | {"KVM": ("kvm", None)}, instances=[1, 2] if x == "instances" else [1])
    figure, words = drawn_with_caption(missing(rows, rows.platform == "kvm", "No /dev/kvm."), x=x)
    assert set(marks(figure).series) == {"Native", "LXC"} and not marks(figure).gap.any()
    assert len(figure.axes[0].get_xticks()) == 2
    assert words.count("KVM") == 1 and "No data for KVM: No /dev/kvm." in words
    assert footnote(figure).endswith("No data: KVM.")


@pytest.mark.parametrize(("value", "tick"), [(6e6, "6M"), (4e4, "40k"), (600, "600")])
def test_axis_numbers_are_short(value, tick):
    ax = draw(table().assign(value=value)).axes[0]
    assert tick in ax.yaxis.get_major_formatter().format_ticks(ax.get_yticks())


def test_the_panel_of_change_has_the_comparisons_and_the_papers_values():
    rows = table(NETWORKED)
    paper = pd.DataFrame({"network": "bridge", "instances": [4, 64], "change_percent": [-40, -50]})
    figure = draw(rows, change=True, paper=paper)
    expected = compare(rows)
    for drawn, column in (("y", "ratio"), ("low", "ratio_low"), ("high", "ratio_high")):
        assert sorted(changes(figure)[drawn]) == pytest.approx(sorted(100 * (expected[column] - 1)))
    assert printed(figure) == [-40] and figure.axes[1].get_ylim()[0] < -40
    assert changes(draw(rows.assign(origin="emulated"), change=True)).empty


def test_the_users_theme_and_settings_are_obeyed():
    plain = draw(table(), kind="line")
    with matplotlib.rc_context():
        sns.set_theme(context="talk", palette="Set1", rc={"lines.linewidth": 5, "savefig.dpi": 50})
        figure, colours = draw(table(), kind="line"), palette(table())
    ax, (native, lxc) = figure.axes[0], tagged(figure.axes[0].lines, "line")
    assert (to_hex(ax.get_facecolor()), ax.yaxis.label.get_size(), lxc.get_linewidth()) == ("#eaeaf2", 18, 5)
    assert (
        [native.get_color(), lxc.get_color()]
        == list(colours.values())
        == sns.color_palette("Set1", 2).as_hex()
    )
    assert pyplot.imread(io.BytesIO(rendered(figure)["png"])).shape[1] == round(50 * figure.get_figwidth())
    assert ax.get_xticklabels()[0].get_size() == 16.5
    assert rendered(draw(table(), kind="line")) == rendered(plain)


def test_one_column_with_no_title_and_no_footnote():
    figure = draw(table(NETWORKED), size=(3.4, 2.2), title=None, footnote=False, palette={"native": "red"})
    assert list(figure.get_size_inches()) == [3.4, 2.2] and not figure.texts
    assert to_hex(figure.axes[0].patches[0].get_facecolor()) == "#ff0000"
    rendered(figure)
    assert all(figure.bbox.contains(*corner) for corner in figure.legends[0].get_window_extent().corners())


def test_it_draws_on_the_users_axes():
    mine = Figure()
    left, right = mine.subplots(1, 2)
    assert draw(table(), ax=right) is mine
    assert (len(left.patches), len(right.patches)) == (0, 6)
    assert [text.get_text() for text in right.get_legend().get_texts()] == ["Native", "LXC"]


def test_a_changed_figure_is_laid_out_again():
    figure = draw(table())
    rendered(figure)
    figure.axes[0].set_ylabel("One\ntwo\nthree\nfour\nfive")
    figure.savefig(io.BytesIO(), format="png", dpi="figure")
    assert figure.axes[0].yaxis.label.get_window_extent().x0 >= 0


def test_per_run_has_what_a_run_made_with_the_figures_names_and_colours():
    rows = table(NETWORKED, instances=[4], instance=[1, 2, 3, 4]).assign(
        combine="sum", unit="Mbit/s", value=241
    )
    runs = per_run(rows.assign(metric="throughput"), unit="Gbit/s")
    assert list(runs.value) == pytest.approx([0.964] * 15) and runs.kept.all()
    assert set(runs.label) == {"Throughput (Gbit/s)"} and list(runs.system.cat.categories) == list(NETWORKED)
    assert palette(rows) == {
        bar.get_label(): to_hex(bar.get_facecolor()) for bar in draw(rows).axes[0].patches
    }
    assert per_run(rows.iloc[:0]).empty
