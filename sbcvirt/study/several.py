"""Several campaigns or tables as one set of rows, told apart by the factor `source`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from sbcvirt.campaign.rows import read_source, select
from sbcvirt.study.parameters import one_of
from sbcvirt.support import resources
from sbcvirt.support.errors import SbcvirtError

Sources = str | Path | Sequence[str | Path] | Mapping[str, str | Path]
_SAMPLE = "sample:"


def load_several(
    sources: Sources, *, gaps: bool = False, tainted: str = "auto", factors: Sequence[str] = ()
) -> pd.DataFrame:
    """`sources` is a list or `a,b` of `PATH` or `NAME=PATH`, or a dict. The categories keep their order."""
    paths, parts = source_paths(sources), []
    for name, whole in _read(paths, factors):
        rows = select(whole, gaps, tainted, subject=name).rename(columns={"source": "source_"})
        # Otherwise 4 would become 4.0 in a factor that only some sources have.
        rows = rows.astype({column: "Int64" for column in rows if rows[column].dtype.kind == "i"})
        parts.append(rows.dropna(axis=1, how="all").assign(source=name, value=rows["value"]))
    joined = pd.concat(parts, ignore_index=True)
    # concat keeps only the remarks that all the tables share.
    joined.attrs = {name: remark for part in reversed(parts) for name, remark in part.attrs.items()}
    return joined.assign(source=pd.Categorical(joined["source"], list(paths)))


def _read(paths: Mapping[str, Path], factors: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """If one campaign varies an option, the others get that column too, so that their rows match exactly."""
    if not any(path.is_dir() for path in paths.values()):
        return ((name, read_source(path, factors=factors)) for name, path in paths.items())
    # Imported here, so that reading a plain table does not wait for these modules.
    from sbcvirt.campaign.defaults import factors_of
    from sbcvirt.campaign.flatten import from_campaign
    from sbcvirt.campaign.store import Campaign, is_campaign

    campaigns = {name: Campaign(path) for name, path in paths.items() if is_campaign(path)}
    varied = factors_of(run for campaign in campaigns.values() for run in campaign.runs)
    return (
        (
            name,
            from_campaign(campaigns[name], varied=varied)
            if name in campaigns
            else read_source(path, factors=factors),
        )
        for name, path in paths.items()
    )


def source_paths(sources: Sources) -> dict[str, Path]:
    if isinstance(sources, Mapping):
        given = [(str(name).strip(), str(path)) for name, path in sources.items()]
    else:
        if not isinstance(sources, list | tuple):  # papermill delivers a folder named 2026 as a number
            sources = [str(sources)] if _exists(str(sources)) else str(sources).split(",")
        given = [_split(text) for source in sources if (text := str(source).strip())]
    if not given:
        raise SbcvirtError("Name the campaigns or tables to compare, such as before,after.")
    paths = [_path(text) for _, text in given]
    for place, path in enumerate(paths):
        if path.resolve() in [earlier.resolve() for earlier in paths[:place]]:
            raise SbcvirtError(f"{path} is named twice. Name each campaign or table once.")

    short = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    names = [
        name or (own if short.count(own) == 1 else text)
        for (name, text), own in zip(given, short, strict=True)
    ]
    for name in names:
        if names.count(name) > 1:
            raise SbcvirtError(f"Two sources are called {name!r}. Give each its own name, as NAME=PATH.")
    return dict(zip(names, paths, strict=True))


def _split(text: str) -> tuple[str, str]:
    name, sign, path = (part.strip() for part in text.partition("="))
    if not sign or _exists(text):
        return "", text
    if not path:
        raise SbcvirtError(f"{text} names no campaign or table. Write NAME=PATH.")
    return name, path


def _exists(text: str) -> bool:
    try:
        return bool(text) and Path(text).expanduser().exists()
    except (OSError, RuntimeError):  # the list is too long for a file name, or ~USER is unknown
        return False


def _path(text: str) -> Path:
    if text.startswith(_SAMPLE):
        samples = [folder.name for folder in resources.SAMPLE.iterdir() if folder.is_dir()]
        return resources.SAMPLE / one_of("sample", text.removeprefix(_SAMPLE), samples)
    return Path(text).expanduser()
