"""One stored run: look at its commands and output, set it aside, and bring it back."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sbcvirt.campaign.index import configuration_key, revised, standing
from sbcvirt.campaign.lines import Json
from sbcvirt.campaign.records import RunRecord
from sbcvirt.campaign.store import MANIFEST, Campaign, is_campaign, now
from sbcvirt.experiment.experiment import MOST_RUNS
from sbcvirt.study import dry_run
from sbcvirt.study.study import Study
from sbcvirt.support import resources
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.files import write_atomically
from sbcvirt.support.keywords import checks_keywords
from sbcvirt.support.progress_display import printable
from sbcvirt.support.text import tell, unix_lines

_MOST_SHOWN = 20_000  # characters of stdout or stderr


def readable(text: str) -> str:
    """Make a program's output safe to print. If it is long, keep only the beginning and the end."""
    if (extra := len(text) - _MOST_SHOWN) > 0:
        half = _MOST_SHOWN // 2
        text = f"{text[:half]}\n[{extra:,} more characters are not shown]\n{text[-half:]}"
    return printable(unix_lines(re.sub("[\ud800-\udfff]", "\ufffd", text))).strip("\n")


def save(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        raise SbcvirtError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


@dataclass(frozen=True, repr=False)
class StoredRun:
    """`outputs` has a dict for each process, with its `command`, `stdout`, `stderr`, `exit` and `files`."""

    heading: str
    outputs: list[Json]

    def __repr__(self) -> str:
        parts = [self.heading]
        for output in self.outputs:
            status = f", status {output['exit']}" if output.get("exit") is not None else ""
            parts.append(f"\n== {_process(output)}{status}")
            shown = {name: output.get(name) for name in ("command", "stdout", "stderr")}
            shown["files"] = "\n".join(output.get("files", ()))
            shown["files that were too large to store"] = "\n".join(output.get("too_large", ()))
            parts += [f"-- {name}\n{readable(text)}" for name, text in shown.items() if text]
        if not self.outputs:
            parts.append("The campaign has no output of this run.")
        return "\n".join(parts)

    def save_files(self, folder: str | Path) -> list[Path]:
        """Write the files that the run stored. If several processes stored files, each gets a subfolder.

        It never replaces a file that has other contents.
        """
        having = [output for output in self.outputs if output.get("files")]
        if not having:
            raise SbcvirtError(
                "This run stored no files. To store some, list them in the benchmark's `files` "
                "and measure again."
            )
        files: dict[Path, bytes] = {}
        for output in having:
            own = Path(folder).expanduser() / (_inside(_process(output)) if len(having) > 1 else "")
            for name, text in output["files"].items():
                path, content = own / _inside(name), text.encode(errors="surrogateescape")
                taken = path.exists() and not (path.is_file() and path.read_bytes() == content)
                if taken or files.setdefault(path, content) != content:
                    raise SbcvirtError(f"{path} would be replaced. Save the files in a new folder.")
        for path, content in files.items():
            save(path, content)
        return list(files)


@checks_keywords
def load_run(source: str | Path | Study, run_id: str) -> StoredRun:
    """One run's commands and raw output.

    `source` is an output folder or a study. Take `run_id` from the column of that name in the rows.
    """
    campaign = Campaign(_folder(source))
    run = _find(campaign, run_id)
    system = " ".join([run.platform, *(f"{name}={level}" for name, level in run.factors.items())])
    where = [
        run.experiment,
        run.board,
        system,
        run.repetition and f"repetition {run.repetition}",
        run.started,
    ]
    lines = [f"Run {run_id}: {', '.join(map(str, filter(None, where)))}"]
    lines += [run.reason] if run.reason else []
    lines += [f"Health: {run.health}"] if run.health else []
    lines += [f"Set aside: {run.aside}"] if run.aside else []
    protocol = campaign.facts[run.protocol]
    lines += [f"-- {name}\n{protocol[name]}" for name in ("server_prepare", "prepare") if protocol.get(name)]
    # An imported log is kept with the first run that it added.
    ids = {run.first_id} | {
        other.run_id for other in campaign.runs if run.source and other.source == run.source
    }
    outputs: list[Json] = next((raw["outputs"] for raw in campaign.raw() if raw["run_id"] in ids), [])
    return StoredRun(readable("\n".join(lines)), outputs)


@checks_keywords
def set_aside(source: str | Path | Study, run_id: str, reason: str) -> None:
    """Leave a run out of all results. Nothing is deleted: the run becomes a gap that shows your reason.

    The gap's code is `set_aside`. When you resume, another run is measured in its place. New runs must still
    have the same settings and conditions as this one, so that you can bring it back.

    The run stays set aside if you edit the benchmark, or export or merge the campaign. In a merge, the note
    that was added last applies. Your reason is exported only with --raw.
    """
    if not isinstance(reason, str) or not (reason := " ".join(readable(reason).split())):
        raise SbcvirtError('Say why the run is set aside, such as "The fan was off."')
    _note(source, run_id, reason)


@checks_keywords
def bring_back(source: str | Path | Study, run_id: str) -> None:
    """Undo `set_aside`. If another run has replaced it, both count, and it gets a new repetition number."""
    _note(source, run_id, "")


def _note(source: str | Path | Study, run_id: str, reason: str) -> None:
    if dry_run.is_on:
        return
    if (folder := _folder(source)).resolve().is_relative_to(resources.SAMPLE.resolve()):
        raise SbcvirtError(f"The sample cannot be changed. Copy {folder}, and set `data` to the copy.")
    with Campaign.writing(folder) as campaign:
        run = _find(campaign, run_id)
        alike = [other for other in campaign.runs if _configuration(other) == _configuration(run)]
        if reason and not run.aside and not (run.status == "ok" and run in standing(alike)):
            why = run.reason or "A later run has replaced it."
            raise SbcvirtError(f"Run {run_id} has no values that count, so it cannot be set aside. {why}")
        if not reason and not run.aside:
            tell(f"Run {run_id} is not set aside, so nothing was changed.")
            return
        if run.aside != reason:
            note = RunRecord(
                **{
                    name: getattr(run, name)
                    for name in ("study", "experiment", "board", "platform", "factors")
                },
                repetition=run.repetition if reason else _free_repetition(run, alike),
                revises=run.first_id,
                sets_aside=bool(reason),
                status="skipped",
                reason=reason,
                gap_code=Gap.SET_ASIDE,
                started=now(),
                protocol=run.protocol,
            )
            campaign.add(note, {})
    tell(
        f"Run {run_id} is {'set aside' if reason else 'brought back'}. "
        "To update your rows, call `load` or `measure` again."
    )


def _free_repetition(run: RunRecord, alike: list[RunRecord]) -> int | None:
    """The run's own number, unless a later run has it. Of two runs with one number, only the later counts."""
    firsts = [other for other in alike if not other.revises]
    place = next((place for place, other in enumerate(firsts) if other.run_id == run.first_id), -1)
    if any(other.status == "ok" and other.repetition == run.repetition for other in firsts[place + 1 :]):
        # The campaign that it was imported from may still add runs, up to the limit of an experiment.
        return max(MOST_RUNS if run.columns else 0, *(other.repetition or 0 for other in alike)) + 1
    return run.repetition


def _configuration(run: RunRecord) -> tuple[object, ...]:
    """Runs with the same key are judged together. Each imported run has a key of its own."""
    whence = run.run_id if run.source else (run.columns or {}).get("campaign")
    return run.study, run.experiment, run.board, configuration_key(run.platform, run.factors), whence


def _folder(source: str | Path | Study) -> Path:
    if not isinstance(source, str | Path | Study):
        raise SbcvirtError(
            f"The first argument must be an output folder or a study, not {type(source).__name__}."
        )
    folder = source._source.path if isinstance(source, Study) else Path(source).expanduser()
    if not is_campaign(folder):
        raise SbcvirtError(
            f"{folder} is not a campaign: it has no {MANIFEST}. "
            "Name the output folder (--out) of a measurement."
        )
    return folder


def _find(campaign: Campaign, run_id: str) -> RunRecord:
    """The run with all its revisions applied. Each revision has its own id, and any of them is accepted."""
    if not isinstance(run_id, str):
        raise SbcvirtError(
            f"Give one run's id, such as rows.run_id.iloc[0], and not {type(run_id).__name__}."
        )
    found = {run.first_id for run in campaign.runs if run_id in (run.run_id, run.shown_id)}
    if len(found) != 1:
        count = "several imported runs" if found else "no run"
        raise SbcvirtError(
            f"{campaign.folder} has {count} with the id {run_id!r}. Take one from the `run_id` of its rows."
        )
    return revised(run for run in campaign.runs if run.first_id in found)[0]


def _process(output: Json) -> str:
    names = (output.get(name) for name in ("benchmark", "role", "instance"))
    return readable(" ".join(str(name) for name in names if name))


def _inside(name: str) -> Path:
    """Turn a file name into a path that stays inside its folder. The campaign may be someone else's."""
    parts = (re.sub(r"[\\:\0]", "_", part) for part in PurePosixPath(name).parts)
    return Path(*(part for part in parts if part.strip("/. ")))
