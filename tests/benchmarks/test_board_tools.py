"""7-Zip, dd, time, Botan, PassMark, sysbench's stand-ins and the httpd build: odd outputs and real runs."""

import pytest

from sbcvirt import ParseError, System, parse
from tests.helpers import measure, study_on

RECORDS = "2+0 records in\n2+0 records out\n"
PROGRESS = "1000000 bytes (1.0 MB, 977 KiB) copied, 1 s, 1.0 MB/s\n"
BOTAN = (
    "AES-256{} encrypt buffer size {} bytes: 1000.000 MiB/sec 2.50 cycles/byte (500.00 MiB in 500.00 ms)\n"
)


@pytest.mark.parametrize(
    ("tool", "text", "expected"),
    [
        ("sevenzip", "Avr:          100   1200   1190               100   1500   1490\n", [1190, 1490]),
        ("dd", f"{PROGRESS}{RECORDS}6000000 bytes (6.0 MB, 5.7 MiB) copied, 2 s, 3.0 MB/s\n", [3]),
        ("dd", "4096 bytes (4.1 kB, 4.0 KiB) copied, 4.096e-05 s, 100 MB/s\n", [100]),
        ("dd", "5000000 octets (5,0 MB, 4,8 MiB) copiés, 2,5 s, 2,0 MB/s\n", [2]),
        ("dd", "5000000 bytes transferred in 2.500000 secs (2000000 bytes/sec)\n", [2]),
        ("time", "real\t3m31,415s\n", [211.415]),
        ("time", "real\t1h 2m 03s\n", [3723]),
        ("time", "0.10user 0.01system 1:02.50elapsed 0%CPU\n", [62.5]),
        ("time", "\tElapsed (wall clock) time (h:mm:ss or m:ss): 2:00.25\n", [120.25]),
        ("time", "make  1.00s user 0.20s system 99% cpu 1:01.20 total\n", [61.2]),
        ("passmark", "CPU Mark:   612\n", [612]),
        ("passmark", "CPU Mark:  Incomplete\n  Sorting  0.0 Thousand\nMemory Mark:  700\n", [700]),
    ],
)
def test_other_forms(tool, text, expected):
    assert list(parse(tool, text).value) == pytest.approx(expected)


def test_botan_keeps_providers_and_buffer_sizes_apart():
    table = parse("botan", BOTAN.format("", 1024) + BOTAN.format(" [openssl]", 64))
    assert list(table.variant) == ["algorithm=AES-256", "algorithm=AES-256;provider=openssl;buffer_bytes=64"]
    assert list(table.value) == pytest.approx([1048.576] * 2)


@pytest.mark.parametrize(
    ("tool", "text", "cause"),
    [
        ("sevenzip", "ERROR:\nCan't allocate required memory!\n", "allocate required memory"),
        ("sevenzip", "Dict  Compressing  |  Decompressing\n22:  1 2 3 4  |  5 6 7 8\n", "cut off"),
        ("dd", PROGRESS, "cut off"),
        ("dd", f"dd: error writing 'f': No space left\n{RECORDS}8 bytes copied, 0.1 s, 0 kB/s\n", "No space"),
        ("dd", f"{RECORDS}0 bytes copied, 0.0001 s, 0.0 kB/s\n", "measured nothing"),
        ("time", "Command exited with non-zero status 2\nreal 1.00\n", "status 2"),
        ("httpd", "make[2]: *** [Makefile:4: a.lo] Error 1\n\nreal\t0m9.000s\n", "a.lo"),
        ("botan", BOTAN.format("", 1024) + "Unknown algorithm 'Blowfsh'\n", "Blowfsh"),
        ("botan", "AES instructions: 1\n", "missing"),
        ("passmark", "  Results Complete: false\n  SUMM_CPU: 5\n  SUMM_ME: 0\n", "Complete: false"),
        ("passmark", "  Results Complete: true\n  CPU_PRIME: 5\n", "cut off"),
        ("passmark", "CPU Mark: Incomplete\n  Sorting  9 Thousand\nMemory Mark: Incomplete\n", "neither"),
        ("passmark", "pt_linux: error while loading shared libraries: libncurses.so.5\n", "libncurses.so.5"),
    ],
)
def test_the_cause_is_named(tool, text, cause):
    with pytest.raises(ParseError, match=cause):
        parse(tool, text)


@pytest.mark.parametrize(
    ("tool", "settings", "cause"),
    [
        ("dd", {"direction": "up; touch x"}, "read or write, not 'up; touch x'"),
        ("httpd", {"part": "../*"}, "APR has no C file"),
        ("httpd", {"part": "file_io/unix/open.c"}, "error"),
        ("botan", {"algorithms": "$(id)"}, "Unknown algorithm '$(id)'"),
        ("sysbench_memory", {"block_mib": 3}, "memory-block-size"),
        ("time", {"script": "exit 3"}, "status 3"),
    ],
)
def test_a_bad_setting_is_a_gap_with_its_cause(lab, tmp_path, tool, settings, cause):
    rows = measure(study_on(lab, "lab-debian", tmp_path), tool, settings=settings)
    assert rows.value.isna().all()
    assert cause in rows.gap[0]


def test_time_measures_the_script(lab, tmp_path):
    rows = measure(study_on(lab, "lab-debian", tmp_path), "time", settings={"script": "sleep 0.3"})
    assert 0.3 <= rows.value[0] < 2


def test_the_cpu_stand_in_gives_each_usable_core_the_same_work(lab, tmp_path):
    systems = [System("native", cpus=1), System("native", cpus=2)]
    study = study_on(lab, "lab-debian", tmp_path)
    rows = measure(study, "sysbench_cpu", systems, settings={"events_per_thread": 300})
    assert list(rows.groupby("cpus").value.prod()) == pytest.approx([300, 600], rel=0.05)
