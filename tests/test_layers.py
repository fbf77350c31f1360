"""Imports go one way, those inside functions and those only for typing included."""

import ast
import re
from graphlib import TopologicalSorter

from tests.helpers import CHECKOUT

# Each may import only those before it.
LAYERS = [
    *("support", "units", "columns", "tables", "analysis", "figures", "benchmarks", "board", "meters"),
    *("inventory", "platforms", "campaign", "experiment", "measure", "importing", "output", "report"),
    *("study", "notebook", "commands", "cli", "__init__", "__main__"),
]
MODULES = {
    file.relative_to(CHECKOUT).with_suffix("").parts: ast.parse(file.read_bytes())
    for file in (CHECKOUT / "sbcvirt").rglob("*.py")
}


def imports(module):
    """The parts of each name that it imports."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{module} has a relative import"
            start = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
            yield from ((*start, *alias.name.split(".")) for alias in node.names)


def test_folders_import_one_way():
    upward = [
        (module, name)
        for module in MODULES
        for name in imports(module)
        if name[0] == "sbcvirt" and LAYERS.index(name[1]) > LAYERS.index(module[1])
    ]
    assert upward == []


def test_no_files_import_each_other():
    def files(name):
        return [found for found in (name, (*name, "__init__"), name[:-1]) if found in MODULES][:1]

    graph = {module: {file for name in imports(module) for file in files(name)} for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_imports_resolve_where_ci_does_not_run_them():
    """Such as those of the notebook that `make soak` writes."""
    text = "".join(file.read_text(encoding="utf-8") for file in (CHECKOUT / "tests").rglob("*.py"))
    lines = set(re.findall(r"^from sbcvirt[\w.]* import [\w, ]+$", text, re.MULTILINE))
    assert "from sbcvirt.board.ssh import login" in lines
    exec("\n".join(lines), {})


def test_figures_and_all_below_them_know_no_ssh():
    low = [module for module in MODULES if LAYERS.index(module[1]) <= LAYERS.index("figures")]
    assert [module for module in low for name in imports(module) if name[0] in ("fabric", "paramiko")] == []
