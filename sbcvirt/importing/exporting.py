"""`sbcvirt export`: a copy of a campaign without host names, addresses, user names or free text."""

import getpass
import hashlib
import re
import shutil
import socket
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sbcvirt.campaign.records import RunRecord
from sbcvirt.campaign.store import MANIFEST, Campaign, Entry, disk_errors, is_campaign
from sbcvirt.experiment.protocol import SCRIPTS
from sbcvirt.importing import free_text
from sbcvirt.importing.anonymity import Scrubber, is_name, names_in
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.support.errors import SbcvirtError

_OUR_OWN = {
    *("run_id", "status", "origin", "profile", "combine", "board_is", "started", "imported"),
    *("role", "digest", "power", "id", "measures", "kind", "revises", "reading", "gap_code", "health_code"),
}
# A user and a metric may both be called `time`. So only the words of --remove are taken out of these keys.
_RESULTS = ("study", "experiment", "benchmark", "metrics", "values", "campaign", "needs")
_PROSE = ("stdout", "stderr", "reason", "left_out", "gaps")
_NAMING = {
    "host": re.compile(
        r"(?i)(.*_)?(host(_?name)?|board|machine|node|server|client|peer|member|address|ip)s?"
    ),
    "user": re.compile(r"(?i)(.*_)?(user(_?name)?|login|author|operator|owner)s?"),
}
# A value of several words is a person's name in a user column, but a model in a host column.
_FORMS = {"host": r"[\w.:-]+", "user": r"[\w.:-]+(?:,? [\w.'-]+){0,4}"}


def export(
    folder: Path,
    out: Path,
    inventory: Inventory,
    remove: Sequence[str] = (),
    keep: Collection[str] = (),
    raw: bool = False,
) -> dict[str, str]:
    """Write the whole copy or nothing. Free text is copied only if `raw`. Returns each name's new name."""
    if not is_campaign(folder):
        raise SbcvirtError(
            f"{folder} is not a campaign, because it has no {MANIFEST}. Name the output folder of "
            "`sbcvirt run` or `sbcvirt import`."
        )
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SbcvirtError(f"{out} is not empty, so its files would be shared too. Choose a new --out.")
    if not (campaign := Campaign(folder)).runs:
        raise SbcvirtError(f"{folder} has no runs to export. Run its study again with the same --out.")
    entries = [(record.to_json(), facts, output) for record, facts, output in campaign.entries()]
    for _, _, printed in entries:  # no name can be taken out of a file whose format is unknown
        for output in printed["outputs"] if printed else ():
            output.pop("files", None)
    readings = list(campaign.power().values())
    own = dict.fromkeys(run.board for run in campaign.runs)
    # Not board-1, or two people's exports would be pooled when they are merged.
    boards = {name: f"board-{_token(campaign, n)[:4]}" for n, name in enumerate(own) if name not in keep}
    names = replacements(boards, [entries, readings], inventory, remove, keep)
    if not raw:
        entries, readings = free_text.out_of_runs(entries), list(map(free_text.out_of_power, readings))
    for _, facts, _ in entries:
        if "source" in facts:
            facts["source"] = facts["source"] | {"file": "a file"}
    scrubber = Scrubber(names, keep)
    asked = Scrubber({word: names[word] for word in remove if word in names})
    copier = _Copier(campaign, boards, scrubber, asked)
    with disk_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out) as draft:
            shutil.copyfile(folder / MANIFEST, Path(draft, MANIFEST))
            with Campaign.writing(Path(draft)) as copy:
                for reading in readings:
                    copy.add_power(copier.copy(reading))
                copies = (map(copier.copy, entry) for entry in entries)
                copy.add_all(
                    [Entry(RunRecord.from_json(run), facts, output) for run, facts, output in copies]
                )
            # The manifest comes last: without it, the folder is no campaign.
            for file in [*Path(draft).glob("*.jsonl"), Path(draft, MANIFEST)]:
                file.replace(out / file.name)
    return {name: new for name, new in names.items() if name.lower() in scrubber.met | asked.met} | boards


def replacements(
    boards: dict[str, str], content: Any, inventory: Inventory, remove: Sequence[str], keep: Collection[str]
) -> dict[str, str]:
    """A neutral name for each host and user in `content`. `boards` already has those of the boards."""
    kinds = {
        name: kind
        for name, kind in [
            *_names(content),
            *_of_this_computer(inventory),
            *((word, "name") for word in remove),
        ]
        if name in remove or is_name(name)
    }
    kinds |= {host: "host" for name in boards if is_name(host := re.sub(r".*@|:\d+$", "", name))}
    names = {name: new for name, new in boards.items() if is_name(name)}
    counts: Counter[str] = Counter()
    for name, kind in kinds.items():
        if name not in names:
            counts[kind] += 1
            names[name] = f"{kind}-{counts[kind]}"
    # A host is often known by the first part of its name alone.
    for name in [name for name in names if kinds.get(name) == "host"]:
        if is_name(short := name.partition(".")[0]):
            names.setdefault(short, names[name])
    return {name: new for name, new in names.items() if name and name not in keep}


def _names(content: Any) -> Iterator[tuple[str, str]]:
    for key, text in dict.fromkeys(_texts(content)):
        yield from names_in(text)
        if key == "platform" and text.startswith("ssh:"):
            yield text.removeprefix("ssh:"), "host"
        for kind, pattern in _NAMING.items():
            heading = re.sub(r"[\s-]+", "_", key)
            if key not in SCRIPTS and pattern.fullmatch(heading) and re.fullmatch(_FORMS[kind], text):
                yield text, kind


def _texts(content: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(content, str):
        yield key, content
    elif isinstance(content, dict):
        for inner, part in content.items():
            if inner not in _OUR_OWN and inner not in _RESULTS:
                yield from _texts(part, inner)
    elif isinstance(content, list | tuple):
        for part in content:
            yield from _texts(part, key)


def _of_this_computer(inventory: Inventory) -> Iterator[tuple[str, str]]:
    yield socket.gethostname(), "host"
    with suppress(OSError, KeyError, ImportError):  # a user with no name
        yield getpass.getuser(), "user"
    for name, entry in inventory.entries.items():
        yield name, "host"
        own = [entry.key, entry.known_hosts, entry.ssh_config, entry.tools, entry.workdir, entry.guest_root]
        for path in map(str, [*own, entry.guest_kernel, *(medium.path for medium in entry.storage.values())]):
            if len(Path(path).parts) > 2:  # /mnt or /tmp alone identifies nobody
                yield path, "path"
        for address in [entry.address, entry.peer or "", *(entry.jump or "").split(",")]:
            user, _, host = address.rpartition("@")
            yield from ((user, "user"), (re.sub(r":\d+$", "", host), "host"))


def _token(campaign: Campaign, number: int) -> str:
    return hashlib.sha256(f"{campaign.manifest['id']} {number}".encode()).hexdigest()[:12]


class _Copier:
    def __init__(
        self, campaign: Campaign, boards: dict[str, str], scrubber: Scrubber, asked: Scrubber
    ) -> None:
        self._boards, self._scrubber, self._asked = boards, scrubber, asked
        # The digest of a short serial number can be undone by trying them all.
        serials = re.findall(r"'(?:identity': '|peer': '[^']*, )([0-9a-f]{12})'", repr(campaign.facts))
        self._serials = {old: _token(campaign, -n) for n, old in enumerate(dict.fromkeys(serials), 1)}
        self._done: dict[tuple[str, str], str] = {}

    def copy(self, content: Any, key: str = "") -> Any:
        if key in _OUR_OWN:
            return content
        if key in _RESULTS:
            return self._result(content)
        if isinstance(content, dict):
            return {name: self.copy(part, key if key in _PROSE else name) for name, part in content.items()}
        if isinstance(content, list):
            return [self.copy(part, key) for part in content]
        if isinstance(content, str) and (key, content) not in self._done:
            self._done[key, content] = self._text(content, key)
        return self._done[key, content] if isinstance(content, str) else content

    def _result(self, content: Any) -> Any:
        if isinstance(content, dict):
            return {self._result(name): self._result(part) for name, part in content.items()}
        if isinstance(content, list | tuple):
            return [self._result(part) for part in content]
        return self._asked.words(content) if isinstance(content, str) else content

    def _text(self, text: str, key: str) -> str:
        if key == "board" and text in self._boards:
            return self._boards[text]
        text = re.sub(
            r"\b[0-9a-f]{12}\b", lambda found: self._serials.get(found[0], found[0]), self._asked.words(text)
        )
        if key.endswith(("version", "kernel")):
            return self._scrubber.version(text)
        return self._scrubber.prose(text) if key in _PROSE else self._scrubber.label(text)
