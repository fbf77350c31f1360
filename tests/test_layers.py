"""Imports go one way, those inside functions and those only for typing included."""

import ast

from tests.support import CHECKOUT

# Each may import only those before it.
LAYERS = [
    *("errors", "interrupts", "jupyter", "threads", "resources", "shell", "text", "units", "columns"),
    *("tables", "analysis", "benchmarks", "board", "meters", "platforms", "campaign", "exchange"),
    *("unlisted", "output_folder", "report", "outputs"),
    *("statistics_commands", "side_by_side", "study", "notebook", "sweep", "upkeep", "cli"),
    *("__init__", "__main__"),
]
# A board's entry holds its meter, so that a slip in either shows when the inventory is read.
UPWARD = {("board/inventory.py", "meters")}


def imports():
    """Each file, its layer, and the parts of a name that it imports."""
    for file in (CHECKOUT / "sbcvirt").rglob("*.py"):
        path = file.relative_to(CHECKOUT / "sbcvirt")
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                start = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                for alias in node.names:
                    yield path.as_posix(), path.parts[0].removesuffix(".py"), start + alias.name.split(".")


def test_imports_go_one_way():
    ours = {(file, layer, name[1]) for file, layer, name in imports() if name[0] == "sbcvirt"}
    assert {layer for _, *pair in ours for layer in pair} <= set(LAYERS)
    assert {(file, used) for file, layer, used in ours if LAYERS.index(used) > LAYERS.index(layer)} == UPWARD


def test_analysis_and_all_below_it_know_no_ssh():
    low = LAYERS[: LAYERS.index("analysis") + 1]
    assert not {file for file, layer, name in imports() if layer in low and name[0] in ("fabric", "paramiko")}
