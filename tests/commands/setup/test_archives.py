"""Tools that come as archives: downloaded by `sbcvirt setup` or supplied, and built on the board."""

import io
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

from sbcvirt import SbcvirtError, Tool
from sbcvirt.board import archives, facts
from tests.commands.calling import sbcvirt, serving
from tests.helpers import inventory_with, measure, probe, study_on, write_notebook

BUILD = "tar -xzf hello-*.tar.gz; mv answer hello; chmod +x hello"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "sbcvirt"


@pytest.fixture
def site(tmp_path):
    (folder := tmp_path / "site").mkdir()
    pack(folder / "hello-1.tar.gz", 1)
    with serving(folder) as address:
        yield address


@pytest.fixture
def board(lab):
    yield lab["lab-debian"]
    lab["lab-debian"].run("rm -rf /var/lib/sbcvirt/tools/hello /var/lib/sbcvirt/tools/pt_linux")


def pack(path, answer):
    script = f"#!/bin/sh\necho value {answer}\n".encode()
    with tarfile.open(path, "w:gz") as archive:
        (member := tarfile.TarInfo("answer")).size = len(script)
        archive.addfile(member, io.BytesIO(script))


def hello(url, build=BUILD, **options):
    return probe("hello", needs=[Tool("hello", archives={"hello-*.tar.gz": url}, build=build, **options)])


def set_up(board, folder, url, *options, stand_in=False):
    tool = f"sbcvirt.Tool('hello', archives={{'hello-*.tar.gz': {url!r}}}, build={BUILD!r})"
    declare = "study.experiment({!r}, Benchmark('b', 'true', {{'n': Metric('count', '(1)')}}, needs=[{}]), "
    text = f"declared = [{declare.format('real', tool)}systems=['native'])]\n"
    text += f"{declare.format('other', '')}systems=['native'], stands_in_for=declared[0])" * stand_in
    study = write_notebook(folder / "needs.ipynb", text)
    return sbcvirt("setup", board.name, "--inventory", board.inventory, "--study", study, *options)


def test_setup_downloads_with_consent_and_a_run_never_does(lab, board, site, tmp_path, cache):
    url = f"{site}/hello-1.tar.gz"
    rows = measure(study_on(lab, board.name, tmp_path / "before"), hello(url))
    assert "Run `sbcvirt setup lab-debian" in rows.gap[0]
    assert "This downloads it. Or put hello-*.tar.gz in" in rows.gap[0]
    refused = set_up(board, tmp_path, url)
    assert (url in refused.said, "--yes" in refused.error, cache.exists()) == (True, True, False)
    assert (
        "lab-debian is ready" in set_up(board, tmp_path, {board.run("uname -m").strip(): url}, "--yes").said
    )
    rows = measure(study_on(lab, board.name, tmp_path / "after"), hello(url), ["native", "lxc"])
    assert list(rows.value) == [1, 1]


@pytest.mark.parametrize(
    ("kernel", "bits", "url"), [("aarch64", 64, "/64.zip"), ("aarch64", 32, "/32.zip"), ("x86_64", 32, None)]
)
def test_the_archive_follows_the_userland(kernel, bits, url):
    said = (
        f"architecture={kernel}\nword_bits={bits}\nkernel=6\ncpus=0\nMemTotal=9\nMemFree=1\nwork=/\nspool=/"
    )
    board = SimpleNamespace(facts=facts.read(said), entry=SimpleNamespace(tools=None))
    urls = {"aarch64": "/64.zip", "armv7l": "/32.zip", "x86_64": "/pc.zip"}
    assert archives.gather(board, Tool("hello", archives={"*.zip": urls}, build=BUILD)) == (
        [],
        {"*.zip": url},
    )


def test_a_failed_download_fails_setup_unless_there_is_a_stand_in(board, site, tmp_path):
    url = f"{site}/hello-2.tar.gz"
    assert f"could not download {url} (File not found)" in set_up(board, tmp_path, url, "--yes").error
    answer = set_up(board, tmp_path, url, "--yes", stand_in=True)
    assert (answer.error, "a substitute benchmark runs in place of hello" in answer.said) == ("", True)


def test_a_web_page_or_a_dead_server_leaves_nothing_in_the_cache(site, unused_port, cache):
    for url, cause in ((f"{site}/", "a web page"), (f"http://127.0.0.1:{unused_port}/a.zip", "refused")):
        with pytest.raises(SbcvirtError, match=cause):
            archives.download(url)
    assert not cache.exists()


def test_the_users_archive_comes_first_and_a_new_one_is_built(lab, board, site, tmp_path):
    archives.download(url := f"{site}/hello-1.tar.gz")
    inventory = inventory_with(lab, tmp_path, {board.name: {"tools": str(tmp_path)}})
    for answer in (2, 3):
        pack(tmp_path / f"hello-{answer} $(x).tar.gz", answer)
        rows = measure(study_on(lab, board.name, tmp_path / f"out{answer}", inventory), hello(url))
        assert list(rows.value) == [answer]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"build": "echo broken >&2; false; touch hello"}, "Could not build hello on lab-debian: broken"),
        ({"build": "true"}, "its build left no ./hello"),
        ({"build_needs": ["nonesuch"]}, "Building it needs nonesuch there. Run `sbcvirt setup lab-debian"),
    ],
)
def test_a_build_that_cannot_succeed_says_why(lab, board, site, tmp_path, options, cause):
    archives.download(url := f"{site}/hello-1.tar.gz")
    assert cause in measure(study_on(lab, board.name, tmp_path / "out"), hello(url, **options)).gap[0]


# Made-up scores, which echo the flags back.
PT_LINUX = """#!/bin/sh
[ "$1 $2 $3 $5 $7" = "-r 1 -d -i -p" ] && [ -f "$TERMINFO/x/$TERM" ] || exit 3
echo "CPU Mark: 1 on the screen, which is not read"
printf 'Results:\\n  Results Complete: true\\n  CPU_PRIME: %s\\n  SUMM_CPU: %s\\n  SUMM_ME: 0\\n' "$4" "$8" \\
    >results_cpu.yml
"""


def test_a_scripted_passmark_runs_in_place_of_its_stand_in(lab, board, tmp_path):
    with zipfile.ZipFile(tmp_path / "pt_linux_x64.zip", "w") as archive:
        archive.writestr("PerformanceTest/pt_linux_x64", PT_LINUX)
    inventory = inventory_with(lab, tmp_path, {board.name: {"tools": str(tmp_path)}})
    study = study_on(lab, board.name, tmp_path / "out", inventory)
    options = {"systems": ["lxc"], "repetitions": 1}
    real = study.experiment("real", "passmark", settings={"duration": 3, "cpus": 1}, **options)
    stand_in = study.experiment("other", "sysbench_cpu", stands_in_for=real, **options)
    board.run("touch /usr/lib/libncurses.so.5 /usr/lib/libcurl.so.4")  # the script loads neither
    try:
        rows = study.measure(real)
        assert study.measure(stand_in).empty
    finally:
        board.run("rm /usr/lib/libncurses.so.5 /usr/lib/libcurl.so.4")
    assert dict(zip(rows.metric, rows.value, strict=True)) == {"prime_numbers": 3, "cpu_mark": 1}, rows.gap[0]
