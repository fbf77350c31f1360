"""`sbcvirt import` and `sbcvirt export`: add results to a campaign, and copy a campaign for sharing."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from sbcvirt.campaign.store import MANIFEST, is_campaign
from sbcvirt.importing import advice, exporting
from sbcvirt.importing.importer import DETAILS, Import
from sbcvirt.importing.request import Request
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import tell
from sbcvirt.tables.writing import write_csv

_ANY_OUT = "imported"  # the output folder in the commands that a dry run suggests


def import_sources(request: Request, out: str | None, dry_run: bool) -> None:
    if out is None and not dry_run:
        raise SbcvirtError(
            f"The output folder is missing. Name it with --out, as in `{request.command(_ANY_OUT)}`, "
            "or add --dry-run to see how the files would be read."
        )
    folder = Path(out or _ANY_OUT).expanduser()
    with TemporaryDirectory() as scratch:
        if dry_run and out and is_campaign(folder):
            for log in (folder / MANIFEST, *folder.glob("*.jsonl*")):
                shutil.copyfile(log, Path(scratch, log.name))
        job = Import(request, folder if out else Path(scratch, _ANY_OUT), Path(scratch) if dry_run else None)
        table = job.run()
        if len(table):
            write_csv(table if dry_run else table.drop(columns=DETAILS), sys.stdout)
            added, there = table["added"].sum(), table["already_there"].sum()
            if dry_run:
                tell(f"Nothing was stored. {added} values would be added.")
            else:
                tell(f"{added} values added to {out}, and {there} were there already.")
        for line in advice.next_steps(job, out or _ANY_OUT, is_stored=not dry_run):
            tell(line)
    if job.refused:
        files = "1 file was" if job.refused == 1 else f"{job.refused} files were"
        raise SbcvirtError(f"{files} refused. The cause and the next step are above.")
    if not len(table):
        raise SbcvirtError("Found no results. Name a benchmark's saved output, a table or a campaign.")


def export_campaign(
    campaign: str, out: str, inventory: str | None, remove: Sequence[str], keep: Sequence[str], raw: bool
) -> None:
    folder, copy = Path(campaign).expanduser(), Path(out).expanduser()
    renamed = exporting.export(folder, copy, Inventory(inventory), remove=remove, keep=keep, raw=raw)
    for name, new in renamed.items():
        print(f"{name} is now {new}", file=sys.stderr)
    if raw:
        tell(
            f"Wrote {out}. Search its raw text for secrets before you share it. To remove a word, "
            "export again with --remove WORD."
        )
    else:
        tell(f"Wrote {out}, with values, factors and facts only. To include commands and output, add --raw.")
