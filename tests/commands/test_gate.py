"""`sbcvirt compare --fail-on` where a system stops giving results, and the change under test."""

import pandas as pd
import pytest
from click.testing import CliRunner

import sbcvirt
from sbcvirt import SbcvirtError, cli
from tests.campaigns import CRASH, SKIPPED, campaign, system
from tests.helpers import measure, study_on
from tests.studies.in_process import run_cells

GATE = "compare before after --fail-on slower"
LOST = f"no result, although the baseline has results. {CRASH}"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sides(tmp_path):
    return lambda before, after: [
        campaign(tmp_path / "before", *before),
        campaign(tmp_path / "after", *after),
    ]


def run(line):
    done = CliRunner().invoke(cli.sbcvirt, line.split(), catch_exceptions=False)
    return done.exit_code, done.stderr


def app(version, *values, **more):
    return system("docker", *values, image=f"app:{version}", setup={"tool_version": version}, **more)


@pytest.mark.parametrize("with_native", [True, False])
@pytest.mark.parametrize("variants", [[""], ["kib=4", "kib=8"]])
def test_a_version_that_always_crashes_fails(sides, with_native, variants):
    def native():
        return [system("native", 1, variants=variants)] if with_native else []

    sides([*native(), app("v1", 1, variants=variants)], [*native(), app("v2", CRASH, CRASH)])
    status, said = run(GATE)
    assert status == 3 and f"Failed: s, web, pi, docker, app, time, image=app:v2, after: {LOST}" in said
    status, said = run("compare before after")
    assert status == 0 and LOST in said and "Failed" not in said


@pytest.mark.parametrize(
    ("values", "statuses", "words"),
    [
        ([1], [0, 0], ""),
        ([1.5], [3, 3], "image=app:v2: slower by 50.0%"),
        ([CRASH, CRASH], [3, 3], f"image=app:v2: {LOST}"),
        ([SKIPPED], [3, 3], SKIPPED),
        ([1, CRASH, CRASH], [3, 3], f"2 of 3 runs failed, against 0 in the baseline. {CRASH}"),
        ([1, 1, CRASH, CRASH], [3, 3], "2 of 4 runs failed"),
        ([1, 1.01, CRASH, 1, 1], [0, 3], "1 of 5 runs failed"),
    ],
)
def test_two_images_in_one_campaign(tmp_path, values, statuses, words):
    campaign(tmp_path / "one", app("v1", 1), app("v2", *values))
    for choice, wanted in zip(("slower", "inconclusive"), statuses, strict=True):
        status, said = run(f"compare one --baseline image=app:v1 --fail-on {choice}")
        assert status == wanted and (words in said if words else said == "")


@pytest.mark.parametrize(("value", "status"), [(1, 0), (1.5, 3)])
def test_two_campaigns_may_differ_in_their_image(sides, value, status):
    sides([app("v1", 1), app("db", 9)], [app("v2", value), app("db", 9)])
    found, said = run(GATE)
    assert found == status and "cannot be judged" not in said


def test_a_crash_is_not_hidden_by_another_guest_of_its_platform(sides):
    sides([system("docker", 1)], [system("docker", CRASH), system("docker", 1, cpus=2)])
    status, said = run(GATE)
    assert status == 3 and f"docker, app, time, after: {LOST}" in said


def test_what_failed_before_too_is_no_regression(sides):
    def systems():
        return [system("docker", 1), system("docker", CRASH, memory_mib=8), system("lxc", 1, 1, CRASH, CRASH)]

    sides(systems(), systems())
    status, said = run(GATE)
    assert status == 0 and CRASH not in said


def test_a_metric_that_a_tool_stops_printing_fails(sides):
    both = {"metrics": ("time", "latency")}
    sides([system("lxc", 1, **both), app("v1", 1, **both)], [system("lxc", 1, **both), app("v2", 1)])
    status, said = run(GATE)
    assert (status, said.count("Failed")) == (3, 1)
    assert "docker, app, latency, image=app:v2, after: no result" in said


def test_a_system_that_was_not_asked_for_again_only_warns(sides):
    sides([system("native", 1), system("lxc", 1)], [system("native", 1)])
    status, said = run(GATE)
    assert status == 0 and said.startswith(
        "Warning: s, web, pi, lxc, app, time, before: nothing was compared"
    )


@pytest.mark.parametrize(("gap", "status"), [(CRASH, 3), (SKIPPED, 0)])
def test_against_native_only_a_platform_that_ran_can_fail(tmp_path, gap, status):
    campaign(tmp_path / "one", system("native", 1), system("lxc", 1), system("xen", gap))
    assert run("compare one --fail-on slower")[0] == status


@pytest.mark.parametrize(
    ("line", "name"), [("compare before", "native"), ("compare before after", "source=before")]
)
def test_a_baseline_that_has_only_gaps_is_not_called_unknown(sides, line, name):
    others = [system("lxc", 1)] if name == "native" else []
    sides([system("native", CRASH, CRASH), *others], [system("native", 1)])
    with pytest.raises(SbcvirtError, match=f"The baseline {name} has no results") as error:
        run(line)
    assert CRASH in str(error.value)


def test_a_table_fails_by_its_gaps_and_the_metrics_share_a_line():
    labels = {"board": "pi", "platform": "docker", "benchmark": "x", "metric": ["a", "b"] * 2, "unit": "s"}
    labels |= {"loss": "low"}
    pd.DataFrame(labels | {"value": [1, 2, 1, 2]}).to_csv("before.csv", index=False)
    pd.DataFrame(labels | {"value": None, "gap": "It crashed."}).to_csv("after.csv", index=False)
    status, said = run("compare before.csv after.csv --fail-on slower")
    assert status == 3
    assert "Failed: pi, docker, x, a and b, loss=low, after: no result" in said and "It crashed." in said


def test_the_notebook_opens_with_a_version_that_always_crashes(sides):
    paths = sides([app("v1", 1)], [app("v2", CRASH, CRASH)])
    start, rest = run_cells("compare", data=paths)[0]["sides"].answer().paragraphs[0]
    assert start == "Failed:" and rest.endswith(f"image=app:v2, after: {LOST}")


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("tool_version", {"setup": {"tool_version": "1"}}, {"setup": {"tool_version": "2"}}),
        ("sizes", {"settings": {"level": 1}}, {"settings": {"level": 2}}),
        ("cpus", {"cpus": 2}, {"cpus": 1}),
    ],
)
def test_the_change_under_test_is_judged_once_it_is_named(sides, name, before, after):
    paths = sides([system("lxc", 1, **before)], [system("lxc", 2, **after)])
    with pytest.raises(SbcvirtError, match=f"No row could be judged.* add --changed {name}.$"):
        run(GATE)
    status, said = run(f"{GATE} --changed {name},governor")
    assert status == 3 and "slower by 100.0%" in said
    assert f'set changed="{name}"' in str(sbcvirt.SideBySide(paths).answer())
    found = run_cells("compare", data=paths, changed=name)[0]
    assert list(found["changes"].verdict) == ["slower"]
    assert list(sbcvirt.compare(found["rows"], "source=before", changed=[name]).verdict) == ["slower"]


@pytest.mark.parametrize(("other", "verdict"), [(1, "slower"), (2, "inconclusive")])
def test_one_setting_is_the_change_and_the_others_must_agree(sides, other, verdict):
    before, after = {"level": 1, "size": 1}, {"level": 2, "size": other}
    paths = sides([system("lxc", 1, settings=before)], [system("lxc", 2, settings=after)])
    assert list(sbcvirt.SideBySide(paths, changed="level").changes("source=before").verdict) == [verdict]


def test_versions_that_are_mixed_within_a_side_are_never_judged():
    rows = pd.DataFrame({"platform": ["native", "lxc"] * 2, "unit": "s", "value": [1, 2, 1, 2]})
    table = sbcvirt.compare(rows.assign(tool_version=[*"1213"]), changed="tool_version")
    assert list(table.note_code) == ["conditions_differ"]


@pytest.mark.parametrize(("name", "words"), [("tool_versoin", "'tool_version'"), ("metric", "'metric'")])
def test_a_wrong_change_is_refused(sides, name, words):
    sides([system("lxc", 1)], [system("lxc", 1)])
    with pytest.raises(SbcvirtError, match=words):
        run(f"{GATE} --changed {name}")


def test_real_runs_of_a_slower_and_of_a_crashing_version(lab, tmp_path):
    versions = {"good": "echo took 1", "slow": "echo took 2", "broken": "echo no config >&2; exit 9"}
    for name, command in versions.items():
        metrics = {"time": sbcvirt.Metric("s", r"^took (\d+)")}
        job = sbcvirt.Benchmark("job", command, metrics, version=f"echo job {name} 1.0")
        measure(study_on(lab, "lab-debian", tmp_path / name, tainted="keep"), job, repetitions=2)
    status, said = run("compare good slow --fail-on slower --tainted keep --changed tool_version")
    assert status == 3 and "slower by 100.0%" in said
    status, said = run("compare good broken --fail-on slower --tainted keep")
    assert status == 3 and "broken: no result" in said and "no config" in said


@pytest.mark.parametrize(("value", "status"), [(1, 0), (3, 3)])
def test_a_slower_row_that_is_not_judged_does_not_pass_beside_one_that_is(sides, value, status):
    old, new = (system("lxc", v, setup={"tool_version": name}) for v, name in ((1, "v1"), (value, "v2")))
    sides([system("native", 1), old], [system("native", 1), new])
    found, said = run(GATE)
    assert found == status and "--changed tool_version" in said
    assert ("slower by 200.0%" in said) == bool(status)


@pytest.mark.parametrize(
    ("better", "old", "new", "status"),
    [("higher", 5, 0, 3), ("lower", 0, 5, 3), ("lower", 5, 0, 0), ("higher", 0, 5, 0), ("lower", 0, 0, 0)],
)
def test_a_fall_to_zero_and_a_rise_from_zero(better, old, new, status):
    for name, value in (("before.csv", old), ("after.csv", new)):
        rows = pd.DataFrame({"metric": ["steady"] * 3 + ["other"] * 3, "value": [1] * 3 + [value] * 3})
        rows.assign(platform="docker", unit="count", better=better, repetition=[1, 2, 3] * 2).to_csv(
            name, index=False
        )
    found, said = run("compare before.csv after.csv --fail-on slower")
    assert found == status and ("in every run" in said) == bool(status)
