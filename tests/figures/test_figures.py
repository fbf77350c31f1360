"""Figures, read back from what was drawn. Every number here is made up."""

import base64
import io
from itertools import combinations, product

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from nbclient import NotebookClient

from sbcvirt.analysis.summary import summarize
from sbcvirt.figures import drawing
from sbcvirt.figures.page import rendered
from sbcvirt.support.errors import SbcvirtError
from tests.figures.marks import footnote, marks, stamp, stamped_panels, unwrapped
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


def draw(rows, **options):
    return drawing.draw(rows, **{"x": "instances", "title": "Title", "label": "Time"} | options)


@pytest.mark.parametrize("kind", ["bar", "line"])
@pytest.mark.parametrize("trim", ["none", "minmax"])
def test_marks_are_those_of_summarize(kind, trim):
    rows = table(NETWORKED, board=["one", "two"], clock=["cpu", "wall"], instance=[1, 2]).assign(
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
        ({"trim": "most"}, "Unknown trimming rule"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(SbcvirtError, match=message):
        draw(table(direction=["in", "out"]), **options)


def test_equal_lines_stay_apart_on_a_log_axis():
    ax = draw(table(instances=[1, 2, 4, 8, 16]).assign(value=3.0), kind="line").axes[0]
    native, lxc = (line for line in ax.lines if line.get_gid() == "line")
    assert ax.get_xscale() == "log"
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["1", "2", "4", "8", "16"]
    assert all(native.get_xdata() < lxc.get_xdata())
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


def test_the_footnote_says_where_the_numbers_came_from():
    figure = draw(table().iloc[1:].assign(sizes="primes=100"), trim="minmax", note="A note.")
    assert footnote(figure) == (
        "Board: one. Origin: measured. Means of n = 2 to 3. Trimming: minmax, which dropped 12 values "
        "in all. Error bars: 95% confidence intervals. Settings: primes=100. A note."
    )
    assert not stamp(figure)


def test_single_emulated_values():
    figure = draw(table(n=1).assign(origin="emulated"))
    assert marks(figure).low.isna().all()
    assert "Error bars: none" in footnote(figure)
    assert stamp(figure) == "EMULATED"


def test_tainted_runs_are_flagged_and_counted_once():
    rows = table(instance=[1, 2])
    rows["run_id"] = rows.index // 2
    rows.loc[rows.run_id == 0, "health"] = "tainted: clock, swapping"
    rows.loc[rows.run_id == 29, "health"] = "unknown"
    figure = draw(rows)
    assert marks(figure).query("tainted")[["series", "x"]].to_numpy().tolist() == [["Native", 1]]
    assert "Includes 1 tainted run: clock (1), swapping (1)." in footnote(figure)
    assert "health unknown in 1 run." in footnote(figure)


@pytest.mark.parametrize("kind", ["bar", "line"])
def test_a_gap_is_marked_and_never_zero(kind):
    rows = table()
    rows = missing(rows, (rows.platform == "lxc") & (rows.instances == 2), "LXC 5.0 failed. Mend it.")
    figure = draw(missing(rows, rows.index == 0, "The board was lost."), kind=kind)
    drawn = marks(figure)
    assert drawn[drawn.y.isna()][["series", "x", "gap"]].to_numpy().tolist() == [
        ["LXC", 2, "LXC 5.0 failed."]
    ]
    assert (drawn.y > 0).sum() == 5
    assert "Some runs are missing from 1 mark. The board was lost." in footnote(figure)
    assert "Mend it" not in footnote(figure)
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
    figure = draw(missing(rows, rows.index >= 0, "No peer."), kind=kind, panels=["direction", "board"])
    assert list(marks(figure).gap) == ["No peer."] * 6
    for empty in (rows.iloc[:0], pd.DataFrame()):
        figure = draw(empty, kind=kind, panels="board")
        assert marks(figure).empty
        assert "Nothing was measured" in footnote(figure)


@pytest.mark.parametrize("options", [{"x": "board"}, {"panels": "board"}, {"series": "board"}])
def test_awkward_names_stay_text_on_the_page_and_apart(options):
    boards = [
        "_first",
        r"$\nonsense{$",
        "pi@192.168.100.200:2222",
        "Raspberry Pi 4 Model B Rev 1.4 " * 2 + "B",
    ]
    figure = draw(table({"": ("lxc", None)}, board=boards, instances=[1]), title=r"$\no{$ " * 20, **options)
    figure.savefig(io.BytesIO(), format="png")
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
    first = rendered(draw(table(NETWORKED)))
    with matplotlib.rc_context({"font.size": 30, "savefig.bbox": "tight"}):
        settings = dict(matplotlib.rcParams.copy())
        figure = draw(table(NETWORKED))
        figure._repr_png_()
        second = rendered(figure)
        assert dict(matplotlib.rcParams.copy()) == settings
    assert not pyplot.get_fignums()
    assert first == second and first.keys() == {"png", "pdf"}
    pdf = second["pdf"]
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"Date" not in pdf
    assert pyplot.imread(io.BytesIO(second["png"])).shape[1] == 200 * figure.get_figwidth()


def test_a_notebook_shows_one_small_png_with_or_without_pyplot(tmp_path):
    table(board=list("abcd")).to_csv(tmp_path / "rows.csv", index=False)
    cells = [
        "import pandas; from sbcvirt.figures.drawing import draw\n"
        "rows = pandas.read_csv('rows.csv')\n"
        "show = lambda: draw(rows, x='instances', panels='board', title='T', label='L')",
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
        "Docker, NAT": ("docker", "nat", None, None),
        "Docker in KVM, NAT": ("docker", "nat", "kvm", None),
        "Docker, host network": ("docker", "host", None, None),
        "Docker, macvlan": ("docker", "macvlan", None, None),
        "KVM, bridge, no vhost": ("kvm", "bridge", None, False),
        "KVM, bridge, vhost": ("kvm", "bridge", None, True),
        "KVM, routed": ("kvm", "routed", None, None),
        "Xen Dom0": ("dom0", None, None, None),
        "Xen DomU, bridge": ("xen", "bridge", None, None),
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
    drawn = marks(draw(missing(rows, rows.inside.isna(), "No Docker.")))
    assert dict(drawn[["series", "gap"]].to_numpy()) == {"Docker": "No Docker.", "Docker in KVM": ""}


def test_only_an_emulated_boards_panels_are_stamped_and_each_board_has_its_sizes():
    small = table(board=["slow"]).assign(origin="emulated", sizes="events=1")
    rows = pd.concat([table().assign(sizes="events=100"), small])
    figure = draw(rows, panels="board")
    assert (stamp(figure), stamped_panels(figure)) == ("", ["slow"])
    assert "Settings on one: events=100. Settings on slow: events=1." in footnote(figure)
    mixed = draw(rows, x="board", panels="instances")
    assert (stamp(mixed), stamped_panels(mixed)) == ("PARTLY EMULATED", [])


def test_each_benchmark_is_named_with_its_sizes():
    rows = pd.concat([table().assign(sizes="events=1"), table().assign(benchmark="c", sizes="blocks=2")])
    assert "Settings: b events=1; c blocks=2." in footnote(draw(rows, panels="benchmark"))


def test_a_very_wide_interval_does_not_flatten_the_bars():
    figure = draw(table(n=2, instances=[1]).assign(value=[5.0, 15.0, 9.0, 9.1]))
    assert marks(figure).high.max() > 70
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
    rows = table(n=3, instances=sizes)
    rows = missing(rows.assign(value=rows.value * rows.instances), rows.platform == "lxc", "No LXC.")
    figure = draw(rows, kind="line", log_y=True)
    (ax,), drawn = figure.axes, marks(figure)
    assert (ax.get_xscale(), ax.get_yscale(), ax.get_ylim()[0]) == ("log", "log", 1)
    assert {"1", "4 Ki"} <= {tick.get_text() for tick in ax.get_xticklabels()}
    assert not ax.get_yticklabels(minor=True)
    assert list(drawn.high.dropna()) == pytest.approx(list(summarize(rows).ci_high))
    signs = [text.get_window_extent() for text in ax.texts]
    assert len(signs) > 5 and not any(one.overlaps(other) for one, other in combinations(signs, 2))


def test_runs_show_what_was_dropped():
    rows = table(instances=[1]).assign(value=[3.0, 1, 4, 50, 2, 7, 7, 9, 6, 8])
    ax = draw(rows, runs=True, trim="minmax", unit="ms").axes[0]
    dots = {(line.get_label(), line.get_gid()): list(line.get_ydata()) for line in ax.lines if line.get_gid()}
    assert dots == {
        ("Native", "kept"): [3000, 4000, 2000],
        ("Native", "dropped"): [1000, 50000],
        ("LXC", "kept"): [7000, 7000, 8000],
        ("LXC", "dropped"): [9000, 6000],
    }
    assert ax.get_ylim()[1] > 50000


def test_a_reference_is_converted_and_stretches_no_axis():
    rows = pd.concat([table(), table(board=["two"]).assign(value=1.0)])
    axes = draw(rows, panels="board", unit="ms", reference=("deadline", 5)).axes
    lines = [[line.get_ydata()[0] for line in ax.lines if line.get_gid() == "reference"] for ax in axes]
    assert lines == [[5000], []]


def test_oversubscription_is_said():
    rows = table(instances=[1], layout=["2c1p2i", "4c1p4i"])
    rows["oversubscribed"] = rows.layout.map({"4c1p4i": 2.0})
    assert "Oversubscribed in 4c1p4i: up to 2 instances to a core." in footnote(draw(rows, x="layout"))


def test_each_boards_panels_may_share_a_scale_of_their_own():
    rows = table(instances=[1], board=["one", "two"], clock=["cpu", "wall"])
    rows["value"] = rows.board.map({"one": 1.0, "two": 100.0}) * rows.clock.map({"cpu": 1, "wall": 2})
    tops = [ax.get_ylim()[1] for ax in draw(rows, panels=["board", "clock"], share_y="board").axes]
    assert tops == pytest.approx([2.14, 2.14, 214, 214])
