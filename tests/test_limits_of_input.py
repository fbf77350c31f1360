"""Input that is too large or too deep gets a quick refusal that states the limit."""

import pytest

from sbcvirt import Benchmark, Metric, SbcvirtError, Study
from sbcvirt.commands.sweep import grid
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.report import executed
from tests.command import run
from tests.helpers import write_notebook

pytestmark = pytest.mark.timeout(30, func_only=True)
TOO_DEEP = "is nested more deeply than the limit of 100 levels"
JOB = Benchmark("job", "echo 1", {"t": Metric("s", "(1)")}, settings={"x": 1, "y": 1})


def brackets(levels):
    return "[" * levels + "]" * levels


def nested(levels, width=1):
    value = "pi"
    for _ in range(levels):
        value = [value] * width
    return value


def refusal(*arguments):
    done = run(*arguments)
    assert (done.status, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr[-500:]
    return done.stderr


def test_plan_refuses_a_million_cells(tmp_path):
    vary = "dict(cpus=range(1, 1001), instances=range(1, 1001))"
    code = f"declared = [study.experiment('big', 'stream', systems=['native'], vary={vary})]"
    said = refusal("plan", write_notebook(tmp_path / "big.ipynb", code))
    assert "big is over the limit of 10,000 configurations" in said and "1,000 of cpus" in said


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"vary": {"x": range(5001)}}, "limit of 10,000 configurations"),
        ({"vary": {"x": range(10**30)}}, "limit of 10,000 configurations"),
        ({"repetitions": 10**9}, "2,000,000,000 runs on each board, and the limit is 100,000"),
        ({"vary": {"instances": [1, 10**9]}}, "instances=1000000000 is over the limit of 1,024"),
        ({"vary": {"guests": [1025]}}, "guests=1025 is over the limit of 1,024"),
        ({"vary": {"x": [nested(5000)]}}, "x must be text or a number"),
        ({"vary": {"x": [nested(10, width=10)]}}, "x must be text or a number"),
    ],
)
def test_an_experiment_that_is_too_large_is_refused(options, advice):
    with pytest.raises(SbcvirtError, match=advice):
        Study("test").experiment("big", JOB, systems=["native", "lxc"], **options)


def test_an_experiment_at_the_limits_is_taken():
    vary = {"x": range(100), "y": range(100)}
    experiment = Study("test").experiment("big", JOB, systems=["native"], vary=vary, repetitions=10)
    assert len(experiment.configurations()) == 10_000


@pytest.mark.parametrize("parameter", ["boards", "experiments", "platforms"])
def test_names_from_papermills_yaml_have_one_level(parameter):
    with pytest.raises(SbcvirtError, match=f"{parameter} takes one level of names"):
        Study("test", **{parameter: nested(10, width=10)})


@pytest.mark.parametrize("command", ["plan", "run"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"kernelspec"', f'"x": {brackets(101)}, "kernelspec"'),
        ('"kernelspec"', f'"x": {brackets(100_000)}, "kernelspec"'),
        ('"boards = ', f'"boards = {brackets(5000)} + '),
        ('"boards = ', '"boards = ' + "1 + " * 50_000),
        ('"boards = ', '"boards = ' + "-" * 50_000),
    ],
    ids=["just over", "far over", "lists in code", "sums in code", "signs in code"],
)
def test_a_deep_notebook_is_refused(tmp_path, command, old, new):
    notebook = write_notebook(tmp_path / "deep.ipynb", "declared = []")
    notebook.write_text(notebook.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    assert f"deep.ipynb {TOO_DEEP}" in refusal(command, notebook, "--out", tmp_path / "out")
    assert list(tmp_path.iterdir()) == [notebook]


def test_a_notebook_whose_version_is_no_whole_number_is_refused(tmp_path):
    (notebook := tmp_path / "odd.ipynb").write_text(
        '{"nbformat": 4.0, "nbformat_minor": 5.0, "metadata": {}, "cells": []}', encoding="utf-8"
    )
    assert "odd.ipynb is not a notebook that can be read" in refusal("plan", notebook)


def test_a_deep_notebook_beside_the_results_does_not_stop_the_report(tmp_path):
    (notebook := tmp_path / "deep.ipynb").write_text(brackets(100_000), encoding="utf-8")
    assert executed.read(notebook) is None


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (f"a = {brackets(101)}", TOO_DEEP),
        (f"a = {brackets(5000)}", TOO_DEEP),
        ("a = " + "{a = " * 5000 + "1" + "}" * 5000, TOO_DEEP),
        ("a." * 100_000 + "a = 1", TOO_DEEP),
        ("[" + "'a' . \"b\"." * 50_000 + "a]", TOO_DEEP),
        ("a = [" + "1, " * 10**6 + "]", "is over the limit of 1,000,000 characters"),
    ],
    ids=["just over", "lists", "tables", "dotted key", "heading", "long"],
)
def test_a_deep_or_long_inventory_is_refused(tmp_path, text, advice):
    (file := tmp_path / "boards.toml").write_text(text, encoding="utf-8")
    with pytest.raises(SbcvirtError, match=f"boards.toml {advice}"):
        Inventory(file)


def aliases(levels, width):
    return "a0: &a0 pi\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * width}]\n" for n in range(levels))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (f"boards: {brackets(101)}", TOO_DEEP),
        (f"boards: {brackets(5000)}", TOO_DEEP),
        ("boards:\n" + "- " * 5000 + "pi", TOO_DEEP),
        (aliases(101, width=1), TOO_DEEP),
        (aliases(10, width=10), "limit of 100,000 characters"),
        (f"out: &a {'x' * 40_000}\nboards: [{'*a, ' * 10_000}]", "limit of 100,000 characters"),
        ("boards: &a [*a]", "recursive"),
        (f"grid:\n  seed: {[*range(10**6)]}", "limit of 100,000 characters"),
        ("grid:\n" + "".join(f"  {name}: {[*range(100)]}\n" for name in "abc"), "the limit is 10000"),
    ],
    ids=["just over", "lists", "dashes", "chain", "bomb", "wide bomb", "loop", "long", "a million jobs"],
)
def test_a_deep_or_large_sweep_is_refused(tmp_path, text, advice):
    (file := tmp_path / "sweep.yml").write_text(f"studies: overhead\n{text}", encoding="utf-8")
    said = refusal("sweep", file)
    assert "sweep.yml" in said and advice in said
    assert list(tmp_path.iterdir()) == [file]


def test_a_sweep_may_use_aliases(tmp_path):
    text = "studies: overhead\ngrid:\n  seed: &few [1, 2]\n  repetitions: *few"
    (file := tmp_path / "sweep.yml").write_text(text, encoding="utf-8")
    assert [tuple(job.point.values()) for job in grid.read(file).jobs] == [(a, b) for a in "12" for b in "12"]
