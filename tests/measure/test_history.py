"""Which boards may add runs to a campaign, judged on recorded facts."""

from dataclasses import replace

import pytest

from sbcvirt import Study, load, summarize
from sbcvirt.board import facts
from sbcvirt.campaign.store import Campaign
from sbcvirt.experiment.protocol import protocol
from sbcvirt.measure.history import CannotJoin, History
from tests.helpers import probe
from tests.records import as_record

LITTLE = {"Cortex-A55": [0, 1, 2, 3]}
RK3588 = replace(
    facts.read("architecture=aarch64\nkernel=6.1\ncpus=0-7\nMemTotal=8000000\nMemFree=1\nwork=/w\nspool=/s"),
    kinds_of_core={"Cortex-A76": [4, 5, 6, 7], **LITTLE},
    top_mhz=2352,
    word_bits=64,
    page_kib=4,
)


def history(folder, *boards):
    """Of a campaign that has one good run with each of the stored facts."""
    experiment = Study("s").experiment("e", probe("echo value 1"), systems=["native"])
    with Campaign.writing(folder) as campaign:
        for number, stored in enumerate(boards, 1):
            run = {"study": "s", "experiment": "e", "board": "rock", "platform": "native", "factors": {}}
            run |= {"repetition": number, "status": "ok", "reason": "", "origin": "measured"}
            declared = protocol(experiment, RK3588)
            (metric,) = experiment.benchmark.metrics
            run["values"] = [[declared["benchmark"], metric, "", 1, None, number]]
            campaign.add(as_record(run), {"protocol": declared, "board_facts": stored})
    return History(Campaign(folder), experiment, "rock")


def of_release_0_1(**changes):
    return {name: v for name, v in RK3588.stored().items() if name not in ("word_bits", "page_kib")} | changes


def test_big_clusters_that_were_stored_apart_still_open_but_take_no_new_runs(tmp_path):
    apart = {"Cortex-A76 (2352 MHz)": [6, 7], "Cortex-A76 (2304 MHz)": [4, 5], **LITTLE}
    old = history(tmp_path, of_release_0_1(kinds_of_core=apart))
    assert list(load(tmp_path).value) == [1]
    old.check_board(RK3588, adding=False)
    with pytest.raises(CannotJoin, match=r"2304 MHz.* as one kind.*another output folder"):
        old.check_board(RK3588, adding=True)
    with pytest.raises(CannotJoin, match=r"other hardware \(kinds_of_core"):
        old.check_board(replace(RK3588, kinds_of_core={"Cortex-A72": [4, 5, 6, 7], **LITTLE}), adding=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"word_bits": 32}, "word_bits was 64 and is now 32"),
        ({"page_kib": 16}, "page_kib was 4 and is now 16"),
        ({"page_kib": 16, "xen": True}, "page_kib was 4 and is now 16"),
    ],
)
def test_another_word_or_page_size_is_refused(tmp_path, change, message):
    with pytest.raises(CannotJoin, match=f"other system software .{message}"):
        history(tmp_path, of_release_0_1(), RK3588.stored()).check_board(replace(RK3588, **change), True)


@pytest.mark.parametrize("old", [of_release_0_1(), of_release_0_1(word_bits=None, page_kib=None)])
def test_runs_that_lack_word_and_page_size_are_resumed_and_stay_one_group(tmp_path, old):
    history(tmp_path, old).check_board(RK3588, adding=True)
    history(tmp_path / "resumed", old, RK3588.stored()).check_board(RK3588, adding=True)
    rows = load(tmp_path / "resumed")
    assert list(rows.word_bits.fillna(0)) == [0, 64]
    assert list(summarize(rows).n) == [2]
