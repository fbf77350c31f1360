"""Recognise sbcvirt's output in a folder with no list: release 0.1.0's, or a copy without dot files."""

import re
from contextlib import suppress
from pathlib import Path

# Typical content of each kind of file. It cannot show whether the file was edited later.
_MARKS = {
    "report.html": rb"<title>sbcvirt report</title>",
    "index.html": rb"<title>sbcvirt sweep: ",
    "job.json": rb'\A\{\s*"job": \{\s*"parameters"',
    "summary.csv": rb"\Astudy,.*,n,trimmed,mean,sd,cv_percent,",
    "claims.csv": rb"\Aid,verdict,claim,.*,study(,analogue)?\r?\n",
    "compare_*.csv": rb"\A(.*\b(source|verdict|warning),|\s*\Z)",
    "*.ipynb": rb'\n   "input_path": ',  # papermill's
    "unfinished/*.ipynb": rb'"papermill": \{|\A\Z',
    "figures/*_*.pdf": rb"<< /Creator \(Matplotlib[^)]*\)\s*/Producer \([^)]*\) >>",  # and no date
}
_EXPORTS = ".written"  # release 0.1.0 listed the names in exports/, and no others


def recognise(folder: Path) -> dict[str, str]:
    """Each file's name, with its owner if that is known."""
    found = {
        file.relative_to(folder).as_posix(): ""
        for pattern, mark in _MARKS.items()
        for file in folder.glob(pattern)
        if (content := _content(file)) is not None and re.search(mark, content)
    }
    for name in [name.removesuffix("pdf") + "png" for name in found if name.endswith(".pdf")]:
        if b"Software\0Matplotlib" in (_content(folder / name) or b""):
            found[name] = ""
    listed = (_content(folder / "exports" / _EXPORTS) or b"").decode(errors="replace").splitlines()
    exports = [f"exports/{name}" for name in (*listed, _EXPORTS)]
    found |= {name: "exports" for name in exports if _content(folder / name) is not None}
    return found | ({"job.json": "job"} if "job.json" in found else {})


def _content(file: Path) -> bytes | None:
    with suppress(OSError, ValueError):
        return file.read_bytes() if file.is_file() and not file.is_symlink() else None
    return None
