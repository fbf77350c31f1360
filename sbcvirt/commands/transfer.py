"""`sbcvirt import` and `sbcvirt export`: results into a campaign, and a campaign out for sharing."""

import sys
from collections.abc import Sequence
from pathlib import Path

from sbcvirt.importing import exporting
from sbcvirt.importing.importer import Import
from sbcvirt.importing.runs import Labels
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.tables.writing import write_csv


def import_sources(sources: Sequence[str], out: str, labels: Labels, columns: Sequence[str]) -> None:
    job = Import(Path(out).expanduser(), labels, columns)
    table = job.run([Path(source).expanduser() for source in sources])
    if len(table):
        write_csv(table, sys.stdout)
        print(
            f"{table['added'].sum()} values added to {out}, and {table['already_there'].sum()} were there "
            f"already. Next: sbcvirt compare {out}, or sbcvirt run overhead --data {out}",
            file=sys.stderr,
        )
    if job.refused:
        files = "1 file was" if job.refused == 1 else f"{job.refused} files were"
        raise SbcvirtError(f"{files} refused. Fix what is named above, and run the same command again.")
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
        print(f"Wrote {out}. Search its raw text for secrets; --remove takes a word out.", file=sys.stderr)
    else:
        print(f"Wrote {out}, with values, factors and facts only. --raw adds the raw text.", file=sys.stderr)
