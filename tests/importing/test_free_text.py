"""What `export` leaves out unless it is asked for."""

from pathlib import Path

import pandas as pd

from sbcvirt import load
from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.campaign.store import Campaign
from sbcvirt.support import resources
from tests.command import run
from tests.importing.test_sharing import PROTOCOL, everything_in
from tests.records import as_record

SESSION = "$ export TOKEN=hunter2\n$ time ./job  # Wi-Fi: hunter3\nreal 1.50\n"


def test_an_imported_log_is_shared_only_when_asked_for(write):
    log = write("pi4/lxc/hunter4.txt", SESSION)
    run("import", log, "--out", "mine")
    assert "--raw" in run("export", "mine", "--out", "shared", "--keep", "pi4").stderr
    assert "hunter" not in everything_in("shared") and list(load("shared").value) == [1.5]
    assert run("import", "shared", log, "--out", "theirs").table.added.tolist() == [1, 0]

    assert "secrets" in run("export", "mine", "--out", "whole", "--raw").stderr
    assert [raw["outputs"][0]["stdout"] for raw in Campaign(Path("whole")).raw()] == [SESSION]


def test_no_command_message_or_unknown_text_is_shared(write):
    protocol = PROTOCOL | {key: f"curl -u {key}:hunter2" for key in ("command", "prepare", "server", "later")}
    protocol["metrics"] = protocol["metrics"] | {"perf": {"cycles": ["count", "neither"]}}
    with Campaign.writing(Path("mine")) as campaign:
        meter = {"id": "p", "kind": "command", "measures": "wall", "values": {"power": 3}, "frames": 0}
        meter |= {"began": 1, "seconds": 2, "settle_seconds": 0, "interval": 1, "idle": None}
        campaign.add_power(
            meter
            | {"gaps": {"energy": "hunter2"}, "problem": "hunter2", "readings": [[0, "hunter2"], [1, 3]]}
        )
        record = {"study": "s", "experiment": "e", "board": "pi", "platform": "lxc", "factors": {}}
        good = {"status": "ok", "reason": "", "values": [["job", "time", "", 1, None, 2]], "power": "p"}
        good |= {"left_out": {"perf": "hunter2"}, "later": {"notes": ["hunter2"]}}
        for number, end in enumerate((good, {"status": "failed", "reason": "It printed: hunter2"}), 1):
            settings = {"password": f"hunter{number}", "size": 3, "medium": "ssd"}
            facts = {"protocol": protocol | {"settings": settings}}
            campaign.add(
                as_record(record | end | {"repetition": number}), facts, {"outputs": [{"stdout": "hunter2"}]}
            )
    table = write("t.csv", "board,platform,unit,value,gap\npi4,lxc,s,,hunter2\npi4,lxc,s,5,\n")
    assert run("import", table, "--out", "mine").status == 0

    assert run("export", "mine", "--out", "shared").status == 0
    assert "hunter" not in everything_in("shared")
    mine, shared = (load(folder, gaps=True) for folder in ("mine", "shared"))
    same = ["benchmark", "metric", "unit", "value"]
    pd.testing.assert_frame_equal(shared[same], mine[same])
    assert list(shared.gap.notna()) == list(mine.gap.notna())
    assert set(shared.sizes.dropna()) == {f"password=text-{n}, size=3, medium=ssd" for n in (1, 2)}


def test_the_copy_has_the_same_rows_and_can_be_imported():
    sample = resources.SAMPLE / "overhead"
    before = load(sample, gaps=True)
    run("export", sample, "--out", "shared", *(f"--keep={board}" for board in before.board.unique()))
    assert not list(Campaign(Path("shared")).raw())
    done = run("import", "shared", "--out", "theirs")
    assert done.status == 0 and "has no raw output" in done.stderr
    for folder in ("shared", "theirs"):
        pd.testing.assert_frame_equal(load(folder, gaps=True).drop(columns="gap"), before.drop(columns="gap"))


def test_a_built_in_command_is_shared_and_one_that_only_has_its_name_is_not():
    with Campaign.writing(Path("mine")) as campaign:
        for command in (BENCHMARKS["dd"].command, "hunter2"):
            record = {"study": "s", "experiment": "e", "board": "pi", "platform": "lxc", "factors": {}}
            protocol = PROTOCOL | {"benchmark": "dd", "metrics": {"dd": {"time": ["s", "lower"]}}}
            record |= {"repetition": None, "status": "skipped", "reason": "No disk."}
            campaign.add(as_record(record), {"protocol": protocol | {"command": command}})
    run("export", "mine", "--out", "shared")
    commands = [facts["command"] for facts in Campaign(Path("shared")).facts.values()]
    assert commands == [BENCHMARKS["dd"].command, "(not exported)"]


def test_the_version_and_settings_of_ones_own_benchmark_stay_private_under_a_built_in_name():
    protocol = PROTOCOL | {"benchmark": "sysbench", "metrics": {"sysbench": {"time": ["s", "lower"]}}}
    protocol |= {"command": "client", "settings": {"threads": "hunter2"}}
    record = {"study": "s", "experiment": "e", "board": "pi", "platform": "lxc", "factors": {}}
    record |= {"repetition": 1, "status": "failed", "reason": "It failed."}
    with Campaign.writing(Path("mine")) as campaign:
        campaign.add(
            as_record(record), {"protocol": protocol, "setup": {"tool_version": "client --token hunter3"}}
        )
    assert run("export", "mine", "--out", "shared").status == 0
    assert "hunter" not in everything_in("shared")


def test_a_factor_called_file_keeps_its_levels(write):
    table = write("t.csv", "board,platform,file,value (s)\npi4,lxc,small,1\npi4,lxc,large,9\n")
    run("import", table, "--out", "mine")
    run("export", "mine", "--out", "shared")
    assert load("shared").set_index("file").value.to_dict() == {"small": 1, "large": 9}
