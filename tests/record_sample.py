"""Record what data/sample/ lacks, on a lab of its own. Delete a study's folder to record it afresh."""

import argparse
import base64
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

from tests.helpers import CHECKOUT, command_line, inventory_with, start_docker
from tests.lab import Lab, needs
from tests.lab.lab import standard_boards

CAMPAIGN_FILES = ("campaign.json", "facts.jsonl", "raw.jsonl", "runs.jsonl")
SMALL_BOARDS = ["lab-debian", "lab-1core", "lab-halfcore", "lab-busybox"]
# For each study and part, the platforms to record.
PLATFORMS = {
    "start_here": {"containers": ""},
    "noronha2018": {"containers": "native,lxc"},
    "gamess2023": {"containers": "native,docker", "kvm": "native,kvm"},
    "raho2015": {"containers": "native,docker", "kvm": "native,kvm", "xen": "dom0,xen"},
    "overhead": {"containers": "", "kvm": "native,lxc,kvm,virtualbox"},
    "application": {"containers": ""},
    "tuning": {"containers": "native,lxc,docker"},
    "isolation": {"containers": "native,lxc,docker"},
    "guthrie2016": {"containers": "native,docker"},
    "beserra2016": {"containers": "native,lxc,kvm", "kvm": "native,kvm"},
}
WITH_A_BUDGET = (
    "overhead",
    "start_here",
    "tuning",
)  # each recording adds their default minutes, or --minutes
_SMALL = "--profile paper -p workload smoke --experiment"
_MEDIUM = "--profile paper -p workload quick --experiment"
# Further flags, one line for each pass. They replace the usual ones of the same name.
PASSES = {
    ("guthrie2016", "containers"): ["-p paced false"],
    ("application", "containers"): ["-p images site:1,site:2 --repetitions 8"],
    ("isolation", "containers"): ["--repetitions 4"],
    ("beserra2016", "containers"): [
        f"{_SMALL} s1_local,s1_cluster --platform native,lxc,kvm,virtualbox",
        f"{_SMALL} s2_hpl,s2_sharing,s2_cluster",
        f"{_MEDIUM} s2_netpipe,s2_io",
        f"{_SMALL} s3_hpl --platform native,lxc,docker --repetitions 32",
        f"{_SMALL} s3_sharing,s3_cluster --platform native,lxc,docker",
        f"{_MEDIUM} s3_netpipe --platform native,lxc,docker",
    ],
    ("beserra2016", "kvm"): [
        f"{_SMALL} s2_hpl,s2_sharing,s2_netpipe,s2_cluster,s2_io",
        f"{_SMALL} s1_local,s1_cluster --platform native,kvm,virtualbox -p nodes 1",
    ],
}
# For compare.ipynb: one board's link in Mbit/s, before and after a change of switch.
LINKS = {"before": 1000, "after": 100}
_COMPARED = "--experiment cpu,memory,network,round_trips --platform native,lxc --repetitions 10"


def copy_campaign(source, target):
    target.mkdir(parents=True, exist_ok=True)
    for name in CAMPAIGN_FILES:
        if (source / name).exists():
            shutil.copyfile(source / name, target / name)


def pack(campaign):
    """Raw output is too large to ship plain."""
    if (raw := campaign / "raw.jsonl").exists():
        with (campaign / "raw.jsonl.gz").open("ab") as packed:
            packed.write(gzip.compress(raw.read_bytes(), mtime=0))
        raw.unlink()


def media(board):
    """The lab has one disk, so each medium is a folder on it."""
    board.run("mkdir -p /var/tmp/microsd /var/tmp/ssd /var/tmp/emmc")
    disk = board.run(DISK_OF_VAR_TMP).strip()
    return {name: {"path": f"/var/tmp/{name}", "device": disk} for name in ("microsd", "ssd", "emmc")}


# A namespace board has no node for it. This one is never opened.
DISK_OF_VAR_TMP = """
set -- $(stat -c '%Hd %Ld' /var/tmp)
disk=/dev/$(basename "$(readlink /sys/dev/block/$1:$2)")
[ -b $disk ] || mknod -m 0 $disk b $1 $2
echo $disk
"""


def cluster(lab, emulated, folder):
    """Two nodes with a stand-alone HPL. Returns their changes to the inventory."""
    architecture = "arm64" if emulated else "amd64"
    subprocess.run(["bash", CHECKOUT / "tests" / "xhpl.sh", architecture, folder / "xhpl"], check=True)
    if emulated:
        first, second = "lab-arm", lab.add("lab-arm2").name
    else:
        # With no limit on the links, and the same two cores for both nodes.
        lab.remove("lab-debian")
        for name in (first := "lab-debian", second := "lab-two"):
            lab.add(name, cpus=sorted(os.sched_getaffinity(0))[:2], memory_mib=1024)
    program = base64.encodebytes((folder / "xhpl").read_bytes()).decode()
    for name in (first, second):
        lab[name].run(f"base64 -d <<END | install -D /dev/stdin /usr/local/bin/xhpl\n{program}END\n")
    return {first: {"cluster": [second], "overcommit": not emulated}}


def record(study, part, more):
    emulated = part != "containers"
    boards = ["lab-arm"] if emulated else SMALL_BOARDS if study == "noronha2018" else ["lab-debian"]
    sample = CHECKOUT / "data" / "sample" / study
    with (
        Lab.temporary(["lab-peer", *([] if emulated else boards)]) as lab,
        tempfile.TemporaryDirectory() as folder,
    ):
        if emulated:
            # Emulating more cores than the machine has is slow, so only the study that needs four gets them.
            memory = 2048 if study == "beserra2016" else 4096
            board = lab.add("lab-arm", cores=4 if study == "gamess2023" else 2, memory_mib=memory)
            if part == "xen":
                board.boot(xen=True)
        changes = {} if study == "noronha2018" else {boards[0]: {"storage": media(lab[boards[0]])}}
        if study == "beserra2016":
            changes = cluster(lab, emulated, Path(folder))
        if study == "application":
            start_docker(lab[boards[0]])
            lab[boards[0]].run((CHECKOUT / "tests" / "site_images.sh").read_text(encoding="utf-8"))
        out = Path(folder, "out")
        copy_campaign(sample, out)
        options = {
            "--inventory": inventory_with(lab, folder, changes),
            "--platform": PLATFORMS[study][part],
            "--profile": "smoke" if emulated else "quick",
            "--repetitions": 2 if emulated else 5,
            "--out": out,
        }
        if study in WITH_A_BUDGET and not emulated:
            del options["--repetitions"]
        try:
            statuses = []
            # One board at a time, since all share this machine's cores.
            for flags, name in product(PASSES.get((study, part), [""]), boards):
                further = [*flags.split(), "--board", name]
                words = [word for pair in options.items() if pair[0] not in further for word in pair]
                statuses.append(
                    subprocess.run(command_line("run", study, *words, *further, *more)).returncode
                )
            return max(statuses)
        finally:
            copy_campaign(out, sample)
            pack(sample)


def record_with_link(name, more):
    sample = CHECKOUT / "data" / "sample" / name
    with Lab.temporary(["lab-peer"]) as lab, tempfile.TemporaryDirectory() as folder:
        board = lab.add("lab-debian", **standard_boards()["lab-debian"] | {"link_mbit": LINKS[name]})
        copy_campaign(sample, out := Path(folder, "out"))
        flags = ["--board", board.name, "--inventory", lab.inventory, "--out", out, *_COMPARED.split()]
        try:
            return subprocess.run(command_line("run", "overhead", *flags, *more)).returncode
        finally:
            copy_campaign(out, sample)
            pack(sample)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `sbcvirt run`.")
    parser.add_argument("--study", choices=[*PLATFORMS, "compare"])
    parser.add_argument("--part", choices=("containers", "kvm", "xen"))
    chosen, more = parser.parse_known_args()
    if reason := needs.why_no_namespace_boards() or needs.why_no_emulated_board("lab-arm"):
        sys.exit(f"Cannot record: {reason}")
    failures = [
        record(study, part, more)
        for study, parts in PLATFORMS.items()
        for part in parts
        if chosen.study in (None, study) and chosen.part in (None, part)
    ]
    if chosen.study in (None, "compare") and chosen.part in (None, "containers"):
        failures += [record_with_link(name, more) for name in LINKS]
    return max(failures, default=0)


if __name__ == "__main__":
    sys.exit(main())
