"""A run's record: what is stored comes back the same, with codes, and what could not be read is refused."""

from dataclasses import replace

import pytest

import sbcvirt
from sbcvirt.campaign import lines
from sbcvirt.campaign.records import Kind, RunRecord, Value
from sbcvirt.campaign.store import Campaign, Refused
from sbcvirt.support import resources
from tests.helpers import log
from tests.records import as_record

PROTOCOL = {"benchmark": "job", "settings": {}, "combine": "mean", "profile": "quick"}
PROTOCOL["metrics"] = {"job": {"time": ["s", "lower"]}}
WHERE = {"study": "s", "experiment": "e", "board": "pi", "platform": "lxc", "factors": {}, "repetition": 1}
GOOD = as_record(WHERE | {"status": "ok", "reason": "", "values": [["job", "time", "", 1, None, 2.5]]})


@pytest.mark.parametrize("study", ["overhead", "guthrie2016"])
def test_every_key_of_a_recorded_line_is_written_back(study):
    (path,) = lines.files(resources.SAMPLE / study, "runs")
    stored = [line for _, line in lines.read(path, pytest.fail)]
    assert stored
    for line in stored:
        run = RunRecord.from_json(line)
        assert run.other == {} and run.kind is (Kind.RUN if "exit" in line else Kind.NOT_RUN)
        assert lines.decoded(lines.encoded(run.to_json())).items() >= line.items()


def test_a_key_that_we_do_not_know_is_kept():
    assert RunRecord.from_json(GOOD.to_json() | {"kind": "mine"}).to_json()["kind"] == "mine"


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"values": [Value("job", "time", "", 1, None, float("nan"))]}, "a wrong `values`"),
        ({"values": [Value("job", "speed", "", 1, None, 1)]}, "does not declare"),
        ({"repetition": None}, "no `repetition`"),
        ({"board": 4}, "a wrong `board`"),
        ({"kind": Kind.RUN}, "no `command`"),
    ],
)
def test_a_run_that_could_not_be_read_again_is_not_stored(tmp_path, change, problem):
    with Campaign.writing(tmp_path) as campaign:
        campaign.add(GOOD, {"protocol": PROTOCOL})
        with pytest.raises(Refused, match=problem):
            campaign.add(replace(GOOD, **change), {"protocol": PROTOCOL | {"profile": "smoke"}})
    assert len(log(tmp_path)) == len(log(tmp_path, "facts")) == 1


@pytest.mark.parametrize(
    ("status", "reason", "code"),
    [
        ("skipped", "Does not fit the board's memory. It needs 900 MiB", "does_not_fit"),
        ("skipped", "The board went down twice, so this is given up.", "crashed"),
        ("skipped", "sysbench is not installed on pi.", "missing_tool"),
        ("skipped", "pi has no traffic peer.", "unavailable"),
        ("board lost", "pi crashed or rebooted. Check its power and its memory.", "crashed"),
        ("board lost", "The link to pi keeps dropping.", "unreachable"),
        ("failed", "job was killed, perhaps for lack of memory.", "killed"),
        ("failed", "job ended with status 1.", "failed"),
        ("timed out", "Timed out after 5 s.", "timed_out"),
    ],
)
def test_a_record_with_no_code_gets_one_and_a_stored_code_wins(status, reason, code):
    line = WHERE | {"status": status, "reason": reason}
    assert as_record(line).gap_code == code
    assert as_record(line | {"gap_code": "outdated"}).gap_code == "outdated"


def test_rows_have_a_code_beside_each_message():
    rows = sbcvirt.load(resources.SAMPLE / "overhead", gaps=True)
    assert list(rows.gap_code.notna()) == list(rows.gap.notna())
    assert list(rows.health_code.notna()) == list(rows.health.notna())
    assert set(rows.health_code[rows.health == "tainted: other load"]) == {"other_load"}
