import gzip
import json

import pytest

from sbcvirt import SbcvirtError, load
from sbcvirt.campaign.store import Campaign
from tests.helpers import log
from tests.records import as_record

PROTOCOL = {
    "benchmark": "job",
    "settings": {"size": 3},
    "combine": "mean",
    "profile": "quick",
    "metrics": {"job": {"time": ["s", "lower"]}},
}


def add(campaign, repetition, status, value=None, **factors):
    record = {"study": "s", "experiment": "e", "board": "007", "platform": "lxc", "factors": factors}
    record |= {"repetition": repetition, "status": status, "reason": f"It {status}.", "origin": "measured"}
    record["values"] = [["job", "time", "kib=4;mode=n/a", 1, None, value]] if value else []
    campaign.add(as_record(record), {"protocol": PROTOCOL}, {"outputs": []})


def test_facts_are_stored_once_and_labels_stay_text(tmp_path):
    with Campaign.writing(tmp_path) as campaign:
        add(campaign, 1, "ok", 1.5, cpus=2)
        add(campaign, 1, "ok", 2.5)
    assert len(log(tmp_path, "facts")) == 1
    rows = load(tmp_path)
    assert rows[["board", "value", "kib", "mode", "sizes"]].to_numpy().tolist() == [
        ["007", value, 4, "n/a", "size=3"] for value in (1.5, 2.5)
    ]
    assert rows.cpus.dtype == "Int64"


def test_a_later_result_closes_a_gap_and_a_later_failure_loses_no_result(tmp_path):
    with Campaign.writing(tmp_path) as campaign:
        add(campaign, None, "skipped")
        add(campaign, 1, "failed")
        add(campaign, 1, "ok", 1.0)
        add(campaign, 1, "timed out")
        add(campaign, 2, "board lost")
    rows = load(tmp_path, gaps=True)
    assert (list(rows.value.dropna()), list(rows.gap.dropna())) == ([1], ["It board lost."])


@pytest.mark.parametrize("name", ["runs", "raw", "facts"])
def test_a_tear_at_any_byte_keeps_the_earlier_runs(tmp_path, name):
    with Campaign.writing(tmp_path) as campaign:
        add(campaign, 1, "ok", 1.0)
    path = tmp_path / f"{name}.jsonl"
    whole = path.read_bytes()
    for length in (1, len(whole) // 2, len(whole) - 2):
        path.write_bytes(whole + whole[:length])
        assert list(load(tmp_path).value) == [1]
        with Campaign.writing(tmp_path):
            assert path.read_bytes() == whole


def test_a_whole_record_without_its_line_end_is_kept(tmp_path):
    with Campaign.writing(tmp_path) as campaign:
        add(campaign, 1, "ok", 1.0)
    (path := tmp_path / "runs.jsonl").write_bytes(path.read_bytes().rstrip())
    with Campaign.writing(tmp_path) as campaign:
        add(campaign, 2, "ok", 2.0)
    assert list(load(tmp_path).value) == [1, 2]


def test_damage_and_newer_formats_are_named(tmp_path):
    with Campaign.writing(tmp_path) as campaign:
        add(campaign, 1, "ok", 1.0)
    (path := tmp_path / "runs.jsonl").write_bytes(b"oops\n" + path.read_bytes())
    with pytest.raises(SbcvirtError, match=r"runs\.jsonl, line 1, is damaged"):
        load(tmp_path)
    (tmp_path / "campaign.json").write_text(json.dumps({"format": 2}), encoding="utf-8")
    with pytest.raises(SbcvirtError, match="Upgrade sbcvirt"):
        load(tmp_path)


def test_a_packed_log_is_read_before_the_plain_one(tmp_path):
    for repetition in (1, 2):
        with Campaign.writing(tmp_path) as campaign:
            add(campaign, repetition, "ok", 1.0)
        if repetition == 1:
            (tmp_path / "raw.jsonl.gz").write_bytes(gzip.compress((tmp_path / "raw.jsonl").read_bytes()))
            (tmp_path / "raw.jsonl").unlink()
    assert [raw["run_id"] for raw in campaign.raw()] == [run.run_id for run in campaign.runs]


def test_an_earlier_reading_is_used_only_while_the_folder_is_unchanged(tmp_path):
    with Campaign.writing(tmp_path) as ours:
        add(ours, 1, "ok", 1.0, mode="\udcff is no UTF-8")
    assert ours.current() is ours
    with Campaign.writing(tmp_path) as theirs:
        add(theirs, 2, "failed")
    with Campaign.writing(tmp_path, ours) as again:
        assert again.runs == theirs.runs and len(again.runs) == 2
        assert again.runs[0].factors["mode"] == "\udcff is no UTF-8"
