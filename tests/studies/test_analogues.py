"""Tests each paper's claims on made-up tables, with another platform in place of the paper's platform."""

import re

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from sbcvirt import Study
from tests.helpers import cli
from tests.studies import test_beserra2016 as beserra
from tests.studies import test_gamess2023 as gamess
from tests.studies import test_guthrie2016 as guthrie
from tests.studies import test_noronha2018 as noronha
from tests.studies import test_raho2015 as raho
from tests.studies.in_process import run_cells


def outcomes(variables):
    """Return each claim's verdict, and the last words of its analogues."""
    table = variables["study"].verdicts()
    table.index = table.id.str.partition("-")[2].astype(int)
    words = r"would meet|would not meet|might not meet|^none for podman: .*"
    return set(table.verdict), {n: {*re.findall(words, text)} for n, text in table.analogue.items()}


def beside(rows, others, replaced):
    """Return the paper's rows plus rows for Podman, which copy the results of `replaced` in `others`."""
    return pd.concat([rows, others[others.platform == replaced].assign(platform="podman")])


def expected(claims, words, but):
    return {number: {but.get(number, words)} for number in claims}


def test_gamess2023(tmp_path):
    rows = gamess.made_up(True)
    ranks = dict.fromkeys([2, 8, 11, 13], "none for podman: it ranks boards by their native results")
    found = outcomes(gamess.from_table(beside(rows, rows, "kvm"), tmp_path)[0])
    assert found == ({"holds"}, expected(gamess.CLAIMS, "would meet", ranks))

    others = gamess.made_up(False).query("board == 'pi4'")
    others.loc[others.guests == 4, ["value", "gap"]] = None, gamess.MISFIT
    others = pd.concat([others, gamess.made_up(False).query("board == 'pi3'")])
    verdicts, analogues = outcomes(gamess.from_table(beside(rows, others, "kvm"), tmp_path)[0])
    assert verdicts == {"holds"}
    assert analogues == expected(gamess.CLAIMS, "would not meet", ranks)


@pytest.mark.parametrize("agrees", [True, False])
def test_raho2015(tmp_path, agrees):
    rows = raho.made_up()
    others = rows if agrees else raho.made_up({}, {"kvm": 0.7})
    found = outcomes(raho.run_on(tmp_path, beside(rows, others, "kvm"))[0])
    but = {11: "none for podman: it compares Xen with Docker and KVM"}
    assert found == ({"holds"}, expected(raho.CLAIMS, "would meet" if agrees else "would not meet", but))


@pytest.mark.parametrize("network", ["nat", None])
@pytest.mark.parametrize("agrees", [True, False])
def test_noronha2018(tmp_path, agrees, network):
    path = tmp_path / "table.csv"
    rows = pd.read_csv(noronha.made_up(path, {"lxc": 0.01, ("iperf3", "bridge"): 0.1}, 1))
    others = rows if agrees else pd.read_csv(noronha.made_up(path, {"lxc": 0.3, "macvlan": 0.4}, 1.5))
    others = others.assign(network=others.network.mask(others.network == "bridge", network))
    others = others.assign(value=others.value * others.unit.eq("s").map({True: 1.5 - agrees / 2, False: 1}))
    beside(rows, others, "lxc").to_csv(path, index=False)
    found = outcomes(run_cells("noronha2018", False, data=str(path))[0])
    assert found == ({"holds"}, expected(range(1, 9), "would meet" if agrees else "would not meet", {}))


@pytest.mark.parametrize("agrees", [True, False])
def test_guthrie2016(tmp_path, agrees):
    rows = guthrie.made_up()
    others = rows if agrees else guthrie.made_up(guthrie.against_the_thesis)
    found = outcomes(guthrie.run_on(tmp_path, beside(rows, others, "docker"))[0])
    but = {4: "none for podman: it compares KVM with the bare board and Docker"}
    assert found == ({"holds"}, expected(range(1, 7), "would meet" if agrees else "would not meet", but))


@pytest.mark.parametrize("agrees", [True, False])
def test_beserra2016(tmp_path, agrees):
    rows = beserra.made_up(beserra.AS_IN_THE_DISSERTATION)
    others = rows if agrees else beserra.made_up(beserra.OTHERWISE)
    third = others.experiment.str.startswith("s3")
    both = beside(beside(rows, others[~third], "kvm"), others[third], "lxc")
    verdicts, analogues = outcomes(beserra.run_on(tmp_path, both))
    assert verdicts == {"holds"}
    if agrees:
        # Podman has KVM's results here, and these claims are only about LXC.
        assert [n for n in analogues if analogues[n] != {"would meet"}] == [24, 28]
    else:
        assert all(analogues.values()) and analogues[1] == analogues[12] == {"would not meet"}


def cost_of_containers(tmp_path, docker=(20, 20.1, 19.9), **columns):
    """A study of LXC, with a table that has only native and Docker."""
    values = {"native": (10, 10.1, 9.9), "docker": docker}
    fixed = {"board": "one", "benchmark": "sysbench", "metric": "time", "unit": "s"} | columns
    pd.DataFrame(
        fixed | {"platform": platform, "repetition": run, "value": value}
        for platform in values
        for run, value in enumerate(values[platform], 1)
    ).to_csv(tmp_path / "rows.csv", index=False)
    study = Study("mine", data=tmp_path / "rows.csv", out=tmp_path / "out")
    return study, study.measure(study.experiment("job", "sysbench", systems=["native", "lxc"]))


FOUND = "docker in place of lxc on one{}: 100% (interval 95.9 to 104%), which would not meet the claim{}"


@pytest.mark.parametrize(
    ("columns", "options", "analogue"),
    [
        ({}, {}, FOUND.format("", "")),
        ({"stand_in": "VM"}, {}, FOUND.format(" (a stand-in)", "")),
        ({}, {"hardware": "Pi 4"}, FOUND.format("", ", with other hardware")),
        ({"origin": "emulated"}, {}, "none for docker: the board is emulated"),
        ({}, {"no_analogue": "it is about LXC's tools"}, "none for docker: it is about LXC's tools"),
    ],
)
def test_an_analogue_has_its_number_and_says_how_it_differs(tmp_path, columns, options, analogue):
    study, rows = cost_of_containers(tmp_path, **columns)
    claim = study.claim(1, "LXC is free", study.compare(rows, platforms=["lxc"]), **options)
    assert (claim.verdict, claim.observed, claim.analogue) == ("not measured", "", analogue)
    assert f"analogue, no verdict: {analogue}" in repr(claim)
    assert set(claim.rows.verdict) == {"not measured"} and "docker" in set(claim.rows.platform)


@pytest.mark.parametrize(
    ("docker", "end"), [((8, 10, 13), "the claim"), ((10,), "gives no confidence interval)")]
)
def test_a_wide_interval_or_none_leaves_an_analogue_open(tmp_path, docker, end):
    study, rows = cost_of_containers(tmp_path, docker)
    claim = study.claim(1, "LXC is free", study.compare(rows), only={"platform": "lxc"})
    assert "which might or might not meet" in claim.analogue and claim.analogue.endswith(end)
    assert claim.note == "no measurements of lxc"


def test_a_study_passes_on_what_is_under_test(tmp_path):
    study, rows = cost_of_containers(tmp_path)
    rows["tool_version"] = rows.platform
    assert study.compare(rows).verdict.item() == "inconclusive"
    assert study.compare(rows, changed="tool_version").verdict.item() == "slower"


def test_an_analogue_says_that_it_covers_only_some_cases(tmp_path):
    study, rows = cost_of_containers(tmp_path)
    cases = {other: study.compare(rows, other, platforms=["lxc"]) for other in ("native", "kvm")}
    assert study.claim(1, "LXC is free", cases).analogue == FOUND.format("", ", based on 1 of its 2 cases")


@pytest.mark.parametrize("platforms", [(), ["docker"]])
def test_a_claim_that_does_not_leave_a_platform_out_is_judged_on_it(tmp_path, platforms):
    study, rows = cost_of_containers(tmp_path)
    claim = study.claim(1, "Containers are free", study.compare(rows, platforms=platforms))
    assert (claim.verdict, claim.analogue) == ("fails", "")


def test_the_report_and_the_tables_show_the_samples_analogues(tmp_path):
    done = cli("run", "gamess2023", "--experiment", "crypto", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(tmp_path / "claims.csv").set_index("id")
    assert list(table)[-3:] == ["figures", "study", "analogue"] and set(table.verdict) == {"not measured"}
    analogue = table.analogue["gamess2023-10"]
    assert re.match(r"docker in place of kvm on lab-debian \(a stand-in\): .*% \(interval .*%\)", analogue)
    page = BeautifulSoup((tmp_path / "report.html").read_text(encoding="utf-8"), "html.parser")
    texts = [page.select_one("#claims").get_text()]
    texts.append((tmp_path / "exports" / "gamess2023" / "claims.csv").read_text(encoding="utf-8"))
    assert all(analogue in text.replace("\N{MINUS SIGN}", "-") for text in texts)
    assert "It is not a verdict on the paper." in texts[0]
