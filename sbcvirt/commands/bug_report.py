"""`sbcvirt bug-report`: versions, `doctor`'s output and the failed runs, in one file without names."""

import json
import platform
import re
import sys
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from sbcvirt.benchmarks import BENCHMARKS
from sbcvirt.board.board import Board
from sbcvirt.board.ssh import ssh_config
from sbcvirt.campaign.lines import Damage, Json
from sbcvirt.campaign.records import RunRecord
from sbcvirt.campaign.store import MANIFEST, Campaign, is_campaign
from sbcvirt.commands.doctor import examine
from sbcvirt.commands.survey import experiments_of
from sbcvirt.importing.anonymity import Scrubber
from sbcvirt.importing.exporting import replacements
from sbcvirt.importing.free_text import has_users_text
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.notebook import catalogue
from sbcvirt.study.one_run import StoredRun, readable
from sbcvirt.support import resources
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import tell

_MOST_RUNS = 50
_USUAL_MEDIA = {"microsd", "sd", "emmc", "ssd", "hdd", "nvme", "usb"}


@dataclass
class _Draft:
    """What is learned while the report is collected, and is needed to take the names out."""

    boards: list[str] = field(default_factory=list)
    names: list[Json] = field(default_factory=list)  # under the keys `host` and `user`
    # A user `pi` must not be taken out of a model such as "Raspberry Pi 4".
    public: list[str] = field(default_factory=lambda: ["Raspberry Pi", "a Pi"])
    versions: list[str] = field(default_factory=list)  # 5.15.90.1 must not be taken for an address
    has_left_out: bool = False


def write_report(
    board: str | None,
    studies: Sequence[str],
    inventory: str | None,
    data: str | None,
    run_ids: Sequence[str],
    remove: Sequence[str],
    raw: bool,
    out: str,
) -> None:
    file, folder = Path(out).expanduser(), Path(data or "results").expanduser()
    if file.exists():
        raise SbcvirtError(f"{out} exists already. Move it away, or name another file with --out.")
    if not file.parent.is_dir():
        raise SbcvirtError(f"There is no folder {file.parent}. Create it, or name another file with --out.")
    if (data or run_ids) and not is_campaign(folder):
        raise SbcvirtError(f"{folder} has no {MANIFEST}. Give --data the output folder of `sbcvirt run`.")
    try:
        known = Inventory(inventory)
    except SbcvirtError as error:
        raise SbcvirtError(
            f"{error}\nFix this first. The report needs that file to know which names to replace."
        ) from None
    shipped = [study for study in studies if raw or not study.endswith(".ipynb")]
    draft = _Draft(has_left_out=len(shipped) < len(studies))
    runs = list(_runs(draft, folder, run_ids, raw)) if is_campaign(folder) else ["No campaign was given."]
    doctor = list(_doctor(draft, known, board, shipped)) if board else ["No board was given."]
    text = "\n".join(["# doctor\n", *doctor, "\n# Runs\n", *runs])
    text = _anonymous(text, draft, known, [folder, *map(Path, studies)], remove)
    with file.open("x", encoding="utf-8") as report:
        report.write("\n".join(["# Versions\n", *_versions(), "", text, ""]))
    if draft.has_left_out:
        tell(
            "The text of your own notebooks, commands, images and logs is left out, because it may contain "
            "secrets. To include it, add --raw."
        )
    tell(
        f"Wrote {out}, and sent nothing. Host names, user names and addresses are replaced. Read the file "
        "before you attach it to a bug report. To take out another word, add --remove WORD."
    )


def _versions() -> Iterator[str]:
    yield f"sbcvirt {metadata.version('sbcvirt')}"
    yield f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    for requirement in metadata.requires("sbcvirt") or ():
        name = re.split(r"[^\w.-]", requirement)[0]
        with suppress(metadata.PackageNotFoundError):
            if "extra ==" not in requirement:
                yield f"{name} {metadata.version(name)}"


def _doctor(draft: _Draft, inventory: Inventory, board: str, studies: Sequence[str]) -> Iterator[str]:
    catalogue.find(studies)  # a mistyped name is no bug
    name, entry = inventory.find(board)
    draft.boards.append(name)
    for each in (entry, *inventory.entries.values()):  # an alias hides the names that errors print
        if each.address != "local":
            target = ssh_config.resolve(each.address, each.ssh_config)
            draft.names.append({"host": target.host, "user": target.user})
            for hop in filter(None, (target.jump or "").split(",")):
                user, host, _ = ssh_config.split(hop)
                draft.names.append({"host": host, "user": user})
    tell(f"Examining {name}. This changes nothing on it.")
    try:
        with Board(name, entry, as_root=False) as login:
            draft.names.append({"host": login.run("uname -n").strip()})
            draft.public += [login.facts.model, login.facts.os]
            draft.versions.append(login.facts.kernel)
        yield from examine(inventory, board, experiments_of(studies), studies)
    except SbcvirtError as error:
        yield f"doctor stopped: {error}"
    except Exception:  # this may be the very bug that is to be reported
        yield traceback.format_exc()


def _runs(draft: _Draft, folder: Path, run_ids: Sequence[str], raw: bool) -> Iterator[str]:
    damage: list[Damage] = []
    try:
        campaign = Campaign(folder, on_damage=damage.append)
    except SbcvirtError as error:
        yield f"The campaign cannot be read: {error}"
        return
    if unknown := set(run_ids) - {run.shown_id for run in campaign.runs}:
        raise SbcvirtError(
            f"{folder} has no run {min(unknown)}. Take it from the column run_id of "
            f"`sbcvirt.load({str(folder)!r})`."
        )
    draft.boards += dict.fromkeys(run.board for run in campaign.runs)
    # The last run of each kind of problem is enough to find its cause.
    problems = {
        (run.board, run.experiment, run.platform, run.reason or run.health): run
        for run in campaign.runs
        if run.status not in ("ok", "skipped") or (run.health or "").startswith("tainted")
    }
    chosen = [run for run in campaign.runs if run.shown_id in run_ids]
    chosen += sorted((r for r in problems.values() if r not in chosen), key=lambda run: run.status == "ok")
    shown, ids = chosen[:_MOST_RUNS], {run.first_id for run in chosen[:_MOST_RUNS]}
    texts = {text["run_id"]: text for text in campaign.raw() if text["run_id"] in ids}
    failed = sum(run.status not in ("ok", "skipped") for run in campaign.runs)
    yield f"Records: {len(campaign.runs)}. Failed runs: {failed}. Runs below: {len(shown)} of {len(chosen)}."
    skips = Counter(str(run.gap_code) for run in campaign.runs if run.status == "skipped")
    yield f"Skipped configurations, by their code: {json.dumps(skips)}"
    yield "Where several runs failed or were tainted for one reason, only the last is chosen."
    yield from (f"{each.path.name}, line {each.line}, is damaged." for each in damage[:_MOST_RUNS])
    for run in shown:
        yield from _run(draft, campaign, run, texts.get(run.first_id, {}), raw)


def _run(draft: _Draft, campaign: Campaign, run: RunRecord, text: Json, raw: bool) -> Iterator[str]:
    protocol, board = campaign.facts[run.protocol], campaign.facts.get(run.board_facts, {})
    draft.public += [board.get(key) or "" for key in ("model", "os")]
    draft.versions.append(board.get("kernel") or "")
    benchmark = (
        protocol["benchmark"] if raw or protocol["benchmark"] in BENCHMARKS else "The user's own benchmark"
    )
    yield f"\n## {benchmark} on {run.platform}, {run.board}: {run.gap_code or run.status}\n"
    yield f"Health: {run.health or 'not checked'}"
    yield f"Board: {json.dumps({key: fact for key, fact in board.items() if key != 'identity'})}"
    if not raw and (run.imported or has_users_text(run.to_json(), protocol)):
        draft.has_left_out = True
        yield "Its text is left out, because it comes from the user's own command, image or log."
    else:
        setup = campaign.facts.get(run.setup, {})
        draft.names.append(setup)
        draft.versions.append(setup.get("tool_version") or "")
        yield f"Set-up: {re.sub(r'[0-9a-f]{12,}', '(digest)', json.dumps(setup))}"
        yield f"Factors: {json.dumps(run.factors)}"
        yield readable(f"Values: {json.dumps(run.values)}")
        outputs = [output | {"files": ()} for output in text.get("outputs", [])]
        yield repr(StoredRun(readable(run.reason), outputs))
    if run.status == "ok" and "health" in text:
        yield readable(f"-- health checks\n{json.dumps(text['health'])}")


def _anonymous(
    text: str, draft: _Draft, inventory: Inventory, paths: list[Path], remove: Sequence[str]
) -> str:
    # Folders of your computer can carry the name of a person, a firm or a project.
    folders = [Path(sys.prefix), resources.NOTEBOOKS.parent, Path.cwd(), Path.home(), inventory.path, *paths]
    for path in sorted(
        {str(each) for each in folders if len(each.parts) > 1 or each.suffix}, key=len, reverse=True
    ):
        text = text if path == "boards.toml" else text.replace(path, "PATH")
    text = re.sub(r"(SBCVIRT_(?:SUDO_)?PASS[A-Z]+_)\w+", r"\1BOARD", text)
    labels = {label for entry in inventory.entries.values() for label in entry.storage}
    remove = [*remove, *sorted(labels - _USUAL_MEDIA)]
    boards = {name: f"board-{number}" for number, name in enumerate(dict.fromkeys(draft.boards), 1)}
    names = replacements(boards, [text, draft.names], inventory, remove, ())
    text = Scrubber({word: names[word] for word in remove if word in names}).words(text)
    scrubber = Scrubber(names, [words for words in draft.public if " " in words])
    versions = "|".join(re.escape(version) for version in draft.versions if version) or "(?!)"
    parts = re.split(rf"(?<![\w.:])({versions})(?![\w.:])", text)
    return "".join((scrubber.version if n % 2 else scrubber.prose)(part) for n, part in enumerate(parts))
