"""The commands that need no board."""

import subprocess
import sys

import pandas as pd
import pytest

from sbcvirt.campaign.store import Campaign
from sbcvirt.support import resources
from tests.command import run
from tests.helpers import CHECKOUT, cli

SAMPLE = resources.SAMPLE / "noronha2018"


@pytest.fixture
def table(tmp_path):
    lines = ["board,platform,benchmark,metric,unit,repetition,value"]
    for platform, values in {"native": (10, 11, 12), "lxc": (20, 22, 24)}.items():
        lines += [f"=pi é,{platform},job,time,s,{number},{value}" for number, value in enumerate(values, 1)]
    (path := tmp_path / "table.csv").write_text("\n".join(lines), encoding="utf-8")
    return path


def output_of(*arguments):
    return run(*arguments).table


def test_parse(tmp_path):
    path = tmp_path / "log.txt"
    outputs = (output for raw in Campaign(SAMPLE).raw() for output in raw["outputs"])
    output = next(output for output in outputs if output["benchmark"] == "stream")
    path.write_text(output["stdout"] + output["stderr"], encoding="utf-16")
    found = output_of("parse", "stream", path)
    assert list(found) == ["metric", "variant", "value", "unit"]
    assert list(found.variant) == ["suite=stream"] * 4 + ["suite=stream2"] * 4
    assert all(f"{value:.2f} MB/sec" in output["stderr"] for value in found.value)


def test_parse_names_a_garbled_number(tmp_path):
    (path := tmp_path / "log").write_text("write file_kib=1 job=7.- slowest=1 fastest=9 MB/s\n", "utf-8")
    assert "log: A number in the output of mpi_io is damaged" in run("parse", "mpi_io", path).stderr


def test_summarize(table):
    found = output_of("summarize", table, "--by", "platform")
    assert ",".join(found) == "platform,n,trimmed,mean,sd,cv_percent,ci_low,ci_high,median,min,max"
    assert found[["n", "mean", "sd"]].to_numpy().tolist() == [[3, 11, 1], [3, 22, 2]]
    assert list(output_of("summarize", table, "--trim", "minmax").trimmed) == [2, 2]


def test_summarize_another_column_without_tainted_runs(tmp_path):
    (path := tmp_path / "power.csv").write_text(
        "board,watts,health\npi,2,ok\npi,4,ok\npi,9,tainted: clock", "utf-8"
    )
    assert list(output_of("summarize", path, "--value", "watts", "--tainted", "drop")["mean"]) == [3]


def test_compare(table):
    found = output_of("compare", table)
    assert ",".join(found).endswith(
        ",baseline_mean,mean,ratio,ratio_low,ratio_high,change_percent,overhead_percent,verdict"
    )
    assert found[["board", "ratio", "overhead_percent", "verdict"]].to_numpy().tolist() == [
        ["'=pi é", 2, 100, "slower"]
    ]


def test_a_campaign_and_its_export_give_the_same_summary(tmp_path):
    import sbcvirt

    sbcvirt.load(SAMPLE).to_csv(tmp_path / "rows.csv", index=False)
    pd.testing.assert_frame_equal(
        output_of("summarize", SAMPLE), output_of("summarize", tmp_path / "rows.csv")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run noronha2019", "Did you mean 'noronha2018'?"),
        ("run noronha2018 -p trimm iqr", "Did you mean 'trim'?"),
        ("run noronha2018 --experiment sysbnch", "Did you mean 'sysbench'?"),
        ("run noronha2018 --platform lcx", "Did you mean 'lxc'?"),
        ("run noronha2018 --profile fast", "Choose from: paper, quick, smoke"),
        ("run noronha2018 --repetitions 0", "a whole number from 1 up"),
        ("run noronha2018 --board nowhere", "Unknown board 'nowhere'"),
        ("run noronha2018 --board root@127.0.0.1:PORT", "Cannot reach 127.0.0.1:"),
        ("run missing.ipynb", "does not exist"),
        ("parse sysbnch log.txt", "Did you mean 'sysbench'"),
        (f"parse iperf3 {CHECKOUT / 'LICENSE'}", "LICENSE: "),
        ("summarize .", "is not a campaign"),
        ("export . --out copy", "is not a campaign"),
        ("import . --out copy", "Found no results"),
        ("compare nothing.csv", "does not exist"),
    ],
)
def test_a_failure_gives_its_cause_and_no_traceback(tmp_path, monkeypatch, unused_port, arguments, message):
    monkeypatch.chdir(tmp_path)
    arguments = arguments.replace(":PORT", f":{unused_port}")
    done = run(*arguments.split(" ", 2 if arguments.startswith("parse") else -1))
    assert (done.status, done.stdout) == (1, "")
    assert message in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_installed_command_fails_with_one_line(tmp_path):
    done = cli("parse", "sysbench", "absent.txt", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "sbcvirt: There is no file absent.txt. Check its name and folder.\n"


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from sbcvirt import cli; sys.argv = ['', '--help']; cli.main()", "pandas numpy fabric pydantic"),
        ("import sbcvirt.figures.drawing", "fabric"),
    ],
)
def test_imports_stay_light(code, absent):
    code = f"import sys; {code}; print('loaded:', *sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True).stdout
    assert not set(absent.split()) & set(printed.split("loaded:")[1].split())
