"""Small studies with known costs, and executed notebooks that hold their findings."""

import base64
import itertools
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd

import sbcvirt
from sbcvirt.report import words
from sbcvirt.report.boards import boards_of
from sbcvirt.report.findings import MEDIA_TYPE, Findings

HOSTILE = [
    "=cmd|' /C calc'!A0",
    "@SUM(1+1)",
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "a|b *c* _d_ `e` [f](http://g) ~~h~~ &amp; $i$ \\",
    "\\input{/etc/passwd} % #1 ^^5c ~ --- ,, <<",
    "[1pt] {{ 7*7 }} é",
]


def runs(times, board="pi", benchmark="job", n=5, noise=1e-4, **columns):
    """`times` has each platform's seconds."""
    wobble = np.linspace(-1, 1, n)[np.random.default_rng(0).permutation(n)] if n > 1 else [0]
    return pd.DataFrame(
        {"board": board, "platform": platform, "benchmark": benchmark, "metric": "time", "unit": "s"}
        | {"repetition": number + 1, "value": time * (1 + noise * wobble[number]), "origin": "measured"}
        | {"run_id": f"{board}{benchmark}{platform}{number}{columns}", **columns}
        for (platform, time), number in itertools.product(times.items(), range(n))
    )


def findings(folder, rows, tell=None, name="small", out=None):
    """Of a study of `rows`, with an experiment for each benchmark, as they come back from a notebook."""
    rows.to_csv(table := folder / f"{name}.csv", index=False)
    study = sbcvirt.Study(name, data=table, out=out)
    measured = {}
    for tool in rows.benchmark[rows.benchmark != "power"].unique():
        benchmark = sbcvirt.Benchmark(tool, "true", {"time": sbcvirt.Metric("s", "(.*)")})
        measured[tool] = study.measure(study.experiment(tool, benchmark, systems=["native"]))
    if tell:
        tell(study, measured)
    study._figures.save_changes()
    found = study._conclusions.findings(study.trim, study._figures.table())
    return Findings.from_json(json.loads(json.dumps(found.to_json(), allow_nan=False, sort_keys=True)))


def drawn_study(folder, name="small"):
    """Two experiments with a figure and a claim each, on a board, a stand-in and an emulated one."""
    boards = {
        "pi": {"model": "Raspberry Pi 4 Model B Rev 1.4"},
        "pc": {"stand_in": "container"},
        "arm": {"origin": "emulated"},
    }
    rows = pd.concat(
        runs({"native": 1, "lxc": by}, board, tool, noise=0.01, **facts)
        for board, facts in boards.items()
        for tool, by in {"job": 1.01, "copy": 1.5}.items()
    )

    def tell(study, measured):
        for number, (tool, own) in enumerate(measured.items(), 1):
            study.figure(number, own, x="board", title=tool, label="Time")
            study.claim(
                number, f"LXC costs nothing in {tool}", study.compare(own), paper="none", figure=number
            )
            study.overhead({"job": "CPU", "copy": "memory"}[tool], own)

    return findings(folder, rows, tell, name, out=folder / "out")


def lines_of(found):
    (board,) = boards_of([found])
    return board.lines


def in_words(lines):
    return {name: " ".join(" ".join(parts).split()) for name, parts in words.in_words(lines).items()}


def markdown(source, *tags):
    return {"cell_type": "markdown", "metadata": {"tags": tags}, "source": source}


def shown(data, *tags, metadata=None):
    output = {"output_type": "display_data", "data": data, "metadata": metadata or {}}
    return {"cell_type": "code", "metadata": {"tags": tags}, "source": "", "outputs": [output]}


def displayed(name, label="", pixels=b"pixels"):
    """A figure's output. `name` is that of its files."""
    return shown(
        {"image/png": base64.b64encode(pixels).decode()}, metadata={"image/png": {"alt": label, "name": name}}
    )


def executed(path, found=None, cells=(), **parameters):
    cells = [*cells, *([shown({MEDIA_TYPE: found.to_json()})] if found else [])]
    notebook = {"metadata": {"papermill": {"parameters": parameters}}, "cells": cells}
    path.write_text(json.dumps(notebook), encoding="utf-8")


class Parsed(HTMLParser):
    """What a browser would make of a page."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces = [], []
        self.feed(html)
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.lasttag != "style":
            self.pieces.append(data)

    def attributes(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]
