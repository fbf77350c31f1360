"""Merging campaigns, and exporting one without names."""

import gzip
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from sbcvirt import SideBySide, compare, load, parse, summarize
from sbcvirt.campaign.store import Campaign
from sbcvirt.importing.anonymity import Scrubber, names_in
from sbcvirt.support import resources
from sbcvirt.support.errors import SbcvirtError
from tests.command import run
from tests.helpers import measure, probe, study_on
from tests.records import as_record

PROTOCOL = {"benchmark": "job", "settings": {}, "combine": "mean", "profile": "quick"}
PROTOCOL["metrics"] = {"job": {"time": ["s", "lower"]}}


def campaign(name, values, board="pi", raw=None, **facts):
    with Campaign.writing(Path(name)) as new:
        for value in values:
            record = {"study": "s", "experiment": "e", "board": board, "platform": "native", "factors": {}}
            record |= {"repetition": len(new.runs) + 1, "status": "ok", "reason": "", "origin": "measured"}
            record |= {"values": [["job", "time", "", 1, None, value]], "power": f"{name}{value}"}
            watts = {"kind": "command", "measures": "wall", "values": {"power": 10 * value}, "gaps": {}}
            new.add_power({"id": record["power"], **watts})
            hardware = {"model": "Pi 4", "identity": "0123456789ab", "kernel": "5.15.90.1"} | facts
            new.add(as_record(record), {"protocol": PROTOCOL, "board_facts": hardware}, raw)
    return name


def everything_in(folder):
    files = {file: file.read_bytes() for file in Path(folder).iterdir()}
    return b"".join(
        gzip.decompress(data) if file.suffix == ".gz" else data for file, data in files.items()
    ).decode()


def test_merged_campaigns_keep_every_run_and_other_hardware_apart():
    sources = campaign("a", [1, 2]), campaign("b", [3]), campaign("c", [4], identity="ba9876543210")
    done = run("import", *sources, "--out", "all")
    assert "its pi is now pi-2" in done.stderr
    assert run("import", *sources, campaign("c", [5], identity="ba9876543210"), "--out", "all").status == 0
    rows = load("all")
    assert rows.groupby(["board", "metric"]).value.agg(sorted).to_dict() == {
        ("pi", "time"): [1, 2, 3],
        ("pi", "power"): [10, 20, 30],
        ("pi-2", "time"): [4, 5],
        ("pi-2", "power"): [40, 50],
    }
    assert set(rows.campaign) == {load(source).campaign[0] for source in sources}
    assert set(rows.origin) == {"measured"}


def test_two_people_go_on_from_copies_of_one_campaign():
    shutil.copytree(campaign("a", [1]), "b")
    sources = campaign("a", [2]), campaign("b", [3])
    for _ in range(2):
        run("import", *sources, "--out", "all")
        assert sorted(load("all").query("metric == 'time'").value) == [1, 2, 3]


def test_a_factor_tells_two_kernels_apart():
    run("import", campaign("a", [1]), "--out", "all", "--set", "kernel=old")
    run("import", campaign("b", [2], kernel="6.6"), "--out", "all", "--set", "kernel=new")
    assert run("compare", "all", "--baseline", "kernel=old").table.ratio.tolist() == [2, 2]
    assert "its platform cannot be changed" in run("import", "a", "--out", "x", "--platform", "lxc").stderr


@pytest.mark.parametrize(("name", "one", "other"), [("word_bits", 64, 32), ("page_kib", 4, 16)])
def test_word_and_page_sizes_are_never_pooled(name, one, other):
    def means(rows):
        return list(summarize(rows.query("metric == 'time'"))["mean"].sort_values())

    a, b = campaign("a", [1, 3], **{name: one}), campaign("b", [7, 9], **{name: other})
    done = run("import", campaign("unrecorded", [2]), a, b, "--out", "all")
    assert "b: its pi is now pi-2" in done.stderr and "a: its" not in done.stderr
    run("import", a, b, "--out", "one name", "--board", "pi")
    for source in (a, b):
        load(source).to_csv(f"{source}.csv", index=False)
    run("import", "a.csv", "b.csv", "--out", "tables")
    for rows in (load("all"), load("one name"), load("tables"), pd.concat([load(a), load(b)])):
        assert means(rows) == [2, 8]

    sides = SideBySide([a, b])
    assert list(sides.contents()[name]) == [str(one), str(other)]
    assert sides.changes("source=a")[["ratio", "note"]].to_numpy().tolist() == [[4, ""]] * 2
    mixed = compare(pd.concat([load(a), load(b).assign(platform="lxc")]))
    assert mixed.note.str.startswith(f"{name} differs").tolist() == [True] * 2


def test_a_word_size_that_is_set_on_import_is_a_number(write):
    for bits in (32, 64):
        write(f"{bits}/log.txt", f"real {bits}.50\n")
        run(
            "import", bits, "--out", "all", "--board", "pi", "--platform", "lxc", "--set", f"word_bits={bits}"
        )
    assert summarize(load("all"))[["word_bits", "mean"]].to_numpy().tolist() == [[32, 32.5], [64, 64.5]]


def test_two_imports_of_one_file_merge_into_one(write):
    write("pi4/lxc/log.txt", "real 1.50\n")
    for out in ("a", "b"):
        run("import", "pi4", "--out", out)
    run("import", "a", "b", "pi4", "--out", "all")
    assert list(load("all").value) == [1.5]


def test_the_sample_is_exported_with_its_results_and_without_its_names():
    sample = resources.SAMPLE / "overhead"
    assert re.search(address := r"\b(?!127|0\.0)\d+\.\d+\.\d+\.\d+\b", everything_in(sample))
    done = run("export", sample, "--out", "shared", "--raw")
    new = dict(re.findall(r"(lab-\S+) is now (\S+)", done.stderr))
    text = everything_in("shared")
    assert "lab-" not in text and not re.search(address, text)
    before = load(sample)
    by = ["board", "platform", "benchmark", "metric", "origin", "tool_version", "sizes", "model"]
    pd.testing.assert_frame_equal(
        summarize(load("shared"), by), summarize(before.assign(board=before.board.map(new)), by)
    )
    good = (entry for entry in Campaign(Path("shared")).entries() if entry.record.status == "ok")
    record, _, raw = next(entry for entry in good if entry.record.experiment == "network")
    assert list(parse("iperf3", raw["outputs"][0]["stdout"]).value) == [record.values[0].value]
    assert "is not empty" in run("export", sample, "--out", "shared").stderr


def test_a_name_seen_once_goes_everywhere_and_our_own_words_stay(write):
    output = "time@Kitchen:~$ ls /home/time\nKITCHEN is warm, says jumper. Project Falcon, 192.168.7.9\n"
    campaign(
        "a",
        [1],
        "den.example.org:2222",
        {"outputs": [{"stdout": output + "den, pipe"}]},
        members=[{"board": "shed"}],
    )
    write("boards.toml", '[boards.x1]\naddress = "jumper@127.0.0.1"\n')
    run(
        "import",
        write("alice/falcon.csv", "hostname,platform,value (s)\nattic,ssh:cellar,2\n"),
        "--out",
        "a",
        "--board",
        "pi4",
    )
    assert run("export", "a", "--out", "b", "--raw", "--remove", "Falcon", "--keep", "pi4").status == 0
    text = everything_in("b").lower()
    for private in re.findall(
        r"\S+", "kitchen time@ /time jumper falcon 192.168 example attic cellar alice shed"
    ):
        assert private not in text
    assert "0123456789ab" not in text and not re.search(r"\bden\b", text)
    assert "5.15.90.1" in text and "pipe" in text
    assert set(load("b").metric) == {"time", "power"} and "pi4" in set(load("b").board)


@pytest.mark.parametrize(
    "line",
    [
        "[secret@secret ~]$ sysbench",
        "[sudo] password for secret:",
        r"C:\Users\secret\run.log",
        "Hostname: 'secret'",
        "   System: secret: GNU/Linux",
        "Machine             : Linux secret",
        '"system_info":\t"Linux secret 6.1.0 #1 SMP"',
        "Connecting to host secret, port 5201",
        "TEST from 0.0.0.0 (0.0.0.0) port 0 AF_INET to secret () port 0 AF_INET",
        "nuttcp-t: buflen=65536, nstream=1, port=5001 tcp -> secret",
        "[secret:01234] *** An error occurred in MPI_Send",
        "No answer from http://secret/status",
        "inet6 fe80::5ec2:e7ff:fe00:1%eth0 or [2001:db8::5ec2]:22",
        "inet6 addr:fe80::5ec2:e7ff:fe00:1/64",
        "link/ether b8:27:eb:5e:c2:01 on enxb827eb5ec201",
    ],
)
def test_where_names_and_addresses_stand(line):
    scrubbed = Scrubber(dict(names_in(line))).prose(line)
    assert not re.search("secret|5e:?c2", scrubbed), scrubbed


def test_what_only_looks_like_an_address_stays():
    text = "12:29:03 up, 6:07:02elapsed, std::vector, 127.0.0.1, ::1, 1.2.3, 300.1.1.1, 1.234.500.000 cycles"
    assert Scrubber({}).prose(text) == text


def test_a_board_is_measured_into_a_campaign_that_holds_others_runs(lab, write):
    write("t.csv", "board,platform,study,experiment,value (s)\nlab-busybox,native,test,trial,9\n")
    run("import", "t.csv", "--out", "out")
    for out in ("theirs", "out"):
        measure(study_on(lab, "lab-busybox", out), probe("echo value 1; echo Hostname: $(uname -n)"))
    assert run("import", "theirs", "--out", "out").status == 0
    assert sorted(load("out").value) == [1, 1, 9]
    assert run("export", "out", "--out", "shared", "--raw", "--inventory", lab.inventory).status == 0
    assert "lab-busybox" not in everything_in("shared") and len(load("shared")) == 3


def test_headings_and_names_of_several_words_are_found(write):
    table = write("t.csv", "Host Name,User Name,operator,unit,value\nattic,asmith,Ada Smith,s,1\n")
    run("import", table, "--board", "pi4", "--platform", "lxc", "--out", "a")
    assert run("export", "a", "--out", "b").status == 0
    assert not re.search("attic|asmith|Ada|Smith", everything_in("b"))


def test_an_address_in_a_files_name_goes():
    assert Scrubber({}).prose("tee iperf_192.168.1.9.log") == "tee iperf_address-1.log"


@pytest.mark.parametrize("name", ["campaign.json", "runs.jsonl", "raw.jsonl.gz"])
def test_one_file_of_a_campaign_is_refused_with_its_folder(name):
    shutil.copytree(resources.SAMPLE / "overhead", "results")
    with pytest.raises(SbcvirtError, match=r"Name the campaign's folder instead: results$"):
        load(f"results/{name}")
