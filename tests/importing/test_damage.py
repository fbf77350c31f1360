"""A damaged campaign gives the right rows or a clear message, and never harms another."""

import gzip
import json
import os
import random
import re
import shutil
import tracemalloc
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from sbcvirt import SbcvirtError, load
from sbcvirt.campaign import lines
from sbcvirt.campaign.overview import hardware_table, runs_table
from sbcvirt.campaign.store import Campaign
from sbcvirt.columns import CORE, factors
from sbcvirt.report import method
from sbcvirt.support import resources
from tests.command import run
from tests.helpers import log
from tests.records import as_record

SAMPLE = resources.SAMPLE / "start_here"
LOGS = ("runs", "facts", "raw", "power")
SEEDS = int(os.environ.get("SBCVIRT_DAMAGE_SEEDS", "100"))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Measured, metered, skipped and imported runs."""
    folder = tmp_path_factory.mktemp("damage")
    entries = [entry for entry in Campaign(SAMPLE).entries() if entry.record.status == "ok"][::3]
    with Campaign.writing(folder / "whole") as campaign:
        for number, (record, *_) in enumerate(entries[:2]):
            record.power = f"meter{number}"
            watts = {"kind": "command", "measures": "wall", "values": {"power": 3 + number}, "gaps": {}}
            campaign.add_power({"id": record.power, **watts})
        campaign.add_all(entries)
        skip = {name: getattr(record, name) for name in ("study", "experiment", "board", "factors")}
        skip |= {"platform": "xen", "repetition": None, "status": "skipped", "reason": "No Xen."}
        campaign.add(as_record(skip), {"protocol": entries[1].facts["protocol"]})
    (folder / "log.txt").write_text("real 1.50\nreal 2.50\n", encoding="utf-8")
    run("import", folder / "log.txt", "--board", "pi4", "--platform", "lxc", "--out", folder / "whole")
    return folder / "whole"


@pytest.fixture
def copy(whole):
    return Path(shutil.copytree(whole, "copy"))


def edit(folder, name, number, change):
    """Put `change`, or what it makes of the record, in the place of a line."""
    path = folder / f"{name}.jsonl"
    all_lines = path.read_bytes().splitlines(keepends=True)
    if callable(change):
        change(record := json.loads(all_lines[number - 1]))
        change = json.dumps(record).encode() + b"\n"
    all_lines[number - 1] = change
    path.write_bytes(b"".join(all_lines))


def results(folder):
    rows = load(folder, gaps=True, tainted="keep")
    columns = [*CORE, "study", "experiment", "run_id", "better", "origin", "health", "sizes", "gap"]
    cells = rows[columns + factors(rows.columns)].to_dict("records")
    return {frozenset(pair for pair in row.items() if pd.notna(pair[1])) for row in cells}


def of_runs(found, ids):
    return {row for row in found if dict(row)["run_id"] in ids}


def test_a_copy_that_lacks_its_last_fact_leaves_the_target_readable(write):
    source = Path(shutil.copytree(SAMPLE, "source"))
    edit(source, "facts", len(facts := log(source, "facts")), b"")
    lost = [number for number, record in enumerate(log(source), 1) if facts[-1]["id"] in record.values()]
    run("import", write("pi4/lxc/log.txt", "real 1.50\n"), "--out", "target")
    own = results("target")

    done = run("import", source, "--out", "target")
    assert done.status == 1 and re.search(
        rf"runs\.jsonl, lines? {lost[0]}\b.*is not in \S*facts\.jsonl", done.stderr
    )
    sound = {record["run_id"] for number, record in enumerate(log(source), 1) if number not in lost}
    assert results("target") == own | of_runs(results(SAMPLE), sound)
    assert run("import", SAMPLE, "--out", "target").status == 0
    assert results("target") == own | results(SAMPLE)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("runs", lambda run: run.pop("board"), "runs.jsonl, line 2, is damaged: it has no `board`"),
        ("runs", lambda run: run.pop("health"), "line 2, is damaged: it has no `health`"),
        ("runs", lambda run: run.pop("values"), "line 2, is damaged: it has no `values`"),
        ("runs", lambda run: run.update(repetition="2"), "it has a wrong `repetition` (at '2')"),
        ("runs", lambda run: run["values"][0].__setitem__(5, float("nan")), "a wrong `values` (at nan)"),
        ("runs", lambda run: run["values"][0].__setitem__(1, "other"), "its `protocol` does not declare"),
        ("runs", b"[" * 100_000 + b"\n", "line 2, is damaged: it is nested deeper than the limit of 200"),
        ("runs", b'{"a":"\\udcff","b":' + b"[" * 300 + b"]" * 300 + b"}\n", "the limit of 200 levels"),
        ("facts", lambda fact: fact.pop("id"), "facts.jsonl, line 2, is damaged: it has no `id`"),
        ("facts", lambda fact: fact["facts"].pop("metrics"), "line 2, whose `protocol` has no `metrics`"),
        ("power", lambda meter: meter.pop("gaps"), "power.jsonl, line 2, is damaged: it has no `gaps`"),
        ("power", b"", "runs.jsonl, line 2, is damaged: it needs its `power` readings"),
    ],
    ids=lambda part: part[-30:] if isinstance(part, str) else "",
)
def test_damage_is_named_and_the_advised_command_gives_the_other_runs(whole, copy, name, change, message):
    edit(copy, name, 2, change)
    done = run("summarize", copy)
    assert done.status == 1 and not done.stdout and message in done.stderr
    rescue = run(*done.stderr.rpartition("with: sbcvirt ")[2].split())
    assert rescue.status == 1 and message.split(": it ")[-1].removeprefix("it ") in rescue.stderr
    assert set() < results("rescued") < results(whole)
    if name == "runs":
        assert results("rescued") == of_runs(
            results(whole), {r["run_id"] for r in log(whole) if r != log(whole)[1]}
        )


@pytest.mark.parametrize("name", ["runs", "facts"])
@pytest.mark.parametrize("command", ["summarize", "compare", "import --out new", "export --out new"])
def test_a_missing_log_is_named(copy, name, command):
    (copy / f"{name}.jsonl").unlink()
    done = run(*command.split(), copy)
    assert done.status == 1 and not done.stdout and f"{name}.jsonl is missing" in done.stderr
    assert not Path("new").exists()


@pytest.mark.parametrize("damage", ["missing", "line", "packed"])
def test_values_do_not_need_the_raw_output(whole, copy, damage):
    raw = copy / "raw.jsonl"
    if damage == "line":
        edit(copy, "raw", 2, lambda entry: entry["outputs"][0].pop("role"))
    else:
        if damage == "packed":
            (copy / "raw.jsonl.gz").write_bytes(gzip.compress(raw.read_bytes())[:-500])
        raw.unlink()
    done = run("import", copy, "--out", "new")
    assert "has no raw output for" in done.stderr and done.status == (damage != "missing")
    assert results(copy) == results("new") == results(whole)


def test_a_campaign_without_runs_can_go_on_but_has_no_summary(whole):
    with Campaign.writing(Path("begun")):
        pass
    done = run("summarize", "begun")
    assert done.status == 1 and not done.stdout and "no results" in done.stderr
    assert run("import", whole, "--out", "begun").status == 0


def test_a_log_that_was_emptied_or_has_other_line_ends_is_no_empty_campaign(copy):
    runs = copy / "runs.jsonl"
    runs.write_bytes(runs.read_bytes().replace(b"\n", b"\r"))
    assert "line 1, is damaged: it has several records, with CR" in run("summarize", copy).stderr
    runs.write_bytes(b"")
    done = run("summarize", copy)
    assert done.status == 1 and "runs.jsonl is empty" in done.stderr


def test_a_crash_between_the_first_facts_and_their_run_is_no_damage(whole, monkeypatch):
    def append(path, data, real=lines.append):
        if path.name == "raw.jsonl":
            raise KeyboardInterrupt
        real(path, data)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), Campaign.writing(Path("a")) as new:
        patch.setattr(lines, "append", append)
        new.add_all(list(Campaign(whole).entries()))
    assert Campaign(Path("a")).facts and run("import", whole, "--out", "a").status == 0


def test_a_damaged_target_is_left_as_it_is(copy):
    edit(copy, "runs", 1, b"oops\n")
    before = {file: file.read_bytes() for file in copy.glob("*.json*")}
    done = run("import", SAMPLE, "--out", copy)
    assert done.status == 1 and "runs.jsonl, line 1, is damaged" in done.stderr
    assert {file: file.read_bytes() for file in copy.glob("*.json*")} == before


@pytest.mark.parametrize("text", ['{"format": 1}', '{"format": "1", "id": "a"}', "[" * 100_000, ""], ids=len)
def test_a_damaged_manifest_can_be_written_anew(whole, copy, text):
    (copy / "campaign.json").write_text(text, encoding="utf-8")
    done = run("summarize", copy)
    assert done.status == 1 and "campaign.json is damaged" in done.stderr
    (copy / "campaign.json").write_text(done.stderr.rpartition("with this: ")[2], encoding="utf-8")
    assert results(copy) == results(whole)


@pytest.mark.parametrize("name", ["runs.jsonl", "campaign.json"])
def test_a_line_of_2_gb_is_refused_without_being_read(copy, name):
    os.truncate(copy / name, 2 * 10**9)  # sparse
    tracemalloc.start()
    try:
        with pytest.raises(SbcvirtError, match=f"{name}.* is over the limit of 250 MB"):
            load(copy)
        assert tracemalloc.get_traced_memory()[1] < 3 * lines.MOST_BYTES
    finally:
        tracemalloc.stop()


def test_the_runs_after_a_line_that_is_too_long_are_found(whole, copy, monkeypatch):
    monkeypatch.setattr(lines, "MOST_BYTES", 50_000)
    first = (copy / "runs.jsonl").read_bytes().splitlines(keepends=True)[0]
    edit(copy, "runs", 1, b"x" * 3_000_000 + b"\n" + first + b"oops\n")
    done = run("import", copy, "--out", "new")
    assert re.findall(r"line (\d+), is damaged", done.stderr) == ["1", "3"]
    assert results("new") == results(whole)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("real 1.50\n" + "noise\n" * 10_000, "over the limit of 0.05 MB"),
        ("unit,instance,value\ns,1e30,1\n", "line 2: this run has a wrong `values`"),
    ],
    ids=["log", "table"],
)
def test_an_import_writes_nothing_that_could_not_be_read(whole, copy, write, monkeypatch, text, message):
    monkeypatch.setattr(lines, "MOST_BYTES", 50_000)
    done = run("import", write("pi3/lxc/a.txt", text), "--out", copy)
    assert done.status == 1 and "a.txt" in done.stderr and message in done.stderr
    assert all(log(copy, name) == log(whole, name) for name in LOGS)


def damage_at_random(folder, whole, chance):
    """Only in ways that can be told: a digit that became another is as good as any."""
    path = folder / f"{chance.choice([*LOGS, 'runs', 'facts'])}.jsonl"
    if not path.exists() or not (data := path.read_bytes()):
        return
    all_lines = data.splitlines(keepends=True)
    number, at = chance.randrange(len(all_lines)), chance.randrange(len(data))
    line = all_lines[number]
    way = chance.choice(["file", "line", *["key"] * 3])
    if way == "file":
        packed = gzip.compress(data, mtime=0)
        suffix, data = chance.choice(
            [
                (".lost", data),
                (".jsonl", data[:at]),
                (".jsonl", data[:at] + b"\0" * 512 + data[at + 512 :]),
                (".jsonl", data[:at] + b"\xff" + data[at + 1 :]),
                (".jsonl", b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")),
                (".jsonl.gz", packed),
                (".jsonl.gz", packed[: at % len(packed) + 1]),
            ]
        )
        path.unlink()
        path.with_suffix(suffix).write_bytes(data)
    elif way == "line":
        others = [b"", b"\n", b"null\n", b"{}\n", b"[" * 5000 + b"\n", b"<<<<<<< HEAD\n"]
        edit(folder, path.stem, number + 1, chance.choice([*others, line * 2, line[: at % len(line)]]))
    elif line in (whole / path.name).read_bytes().splitlines(keepends=True):
        edit(folder, path.stem, number + 1, lambda record: damage_a_key(record, chance))


def damage_a_key(record, chance):
    holder = record["facts"] if "facts" in record and chance.random() < 0.8 else record
    key = chance.choice(list(holder))
    if key != "power" and chance.random() < 0.4:  # without `power`, it is a run with no meter
        del holder[key]
        return
    while isinstance(inner := holder[key], dict | list) and inner and chance.random() < 0.6:
        holder, key = inner, chance.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
    holder[key] = chance.choice([[[]], {"a": []}] + [1.5, True] * (isinstance(inner, list) and bool(inner)))


def test_random_damage_gives_the_right_rows_or_a_clear_message(whole, capsys):
    right, outcomes = results(whole), Counter()
    for seed in range(SEEDS):
        chance, folder, new = random.Random(seed), Path(f"seed{seed}"), Path(f"seed{seed}-new")
        shutil.copytree(whole, folder)
        for _ in range(chance.choice([1, 1, 1, 2, 4])):
            damage_at_random(folder, whole, chance)
        kept = b"".join(path.read_bytes() for path in folder.glob("runs.jsonl"))
        # A record that is wholly gone leaves a shorter campaign, and one that is cut short is told of.
        there = {
            r["run_id"]
            for r in log(whole)
            if r["run_id"].encode() in kept or not (folder / "runs.jsonl").exists()
        }
        capsys.readouterr()
        try:
            found = results(folder)
        except SbcvirtError as error:
            outcomes["refused"] += 1
            assert re.match(rf"{folder}.\w+\.jsonl(\.gz)?(, line \d+,)? is (damaged|missing)", str(error))
            assert "Restore" in str(error)
        else:
            outcomes["read"] += 1
            expected = of_runs(right, there)
            assert found == expected or (found < expected and "cut short" in capsys.readouterr().err), seed
            campaign, rows = Campaign(folder), load(folder)
            hardware_table(campaign, "start_here"), runs_table(campaign, "start_here")
            method.commands(rows, campaign), method.versions(rows, campaign)

        done = run("import", folder, "--out", new)
        found = results(new) if new.exists() else set()
        assert found <= right, seed
        assert found >= of_runs(right, there) or re.search(f"(Refused: |record of ){folder}", done.stderr), (
            seed
        )
        if new.exists():
            assert run("export", new, "--out", f"seed{seed}-shared").status == 0, seed
    assert min(outcomes["read"], outcomes["refused"]) > SEEDS / 5
