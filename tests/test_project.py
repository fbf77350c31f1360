"""The project's own files agree with one another."""

import ast
import json
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import yaml
from IPython.core.inputtransformer2 import TransformerManager
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import sbcvirt
from tests.helpers import CHECKOUT


def text(name):
    return (CHECKOUT / name).read_text(encoding="utf-8")


PROJECT = tomllib.loads(text("pyproject.toml"))["project"]
CONDA_NAMES = {"matplotlib-base": "matplotlib", "jupyter_client": "jupyter-client"}
NEEDED_BUT_NOT_IMPORTED = {
    "ipykernel": "the kernel in which papermill runs the notebooks",
    "jupyterlab": "users open the notebooks in it",
    "tabulate": "pandas writes Markdown tables with it",
}


def shipped_code():
    for file in [*CHECKOUT.glob("sbcvirt/**/*.py"), *CHECKOUT.glob("examples/*.py")]:
        yield text(file)
    for file in CHECKOUT.glob("notebooks/*.ipynb"):
        for cell in json.loads(text(file))["cells"]:
            if cell["cell_type"] == "code":
                yield TransformerManager().transform_cell("".join(cell["source"]))


def imported_modules(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_the_dependencies_are_exactly_what_is_imported():
    modules = {name.partition(".")[0] for code in shipped_code() for name in imported_modules(code)}
    third_party = modules - sys.stdlib_module_names - {"sbcvirt"}
    providers = packages_distributions()
    imported = {canonicalize_name(name) for module in third_party for name in providers.get(module, [module])}
    declared = {Requirement(entry).name for entry in PROJECT["dependencies"]}
    assert imported - declared == set(), "Add these to pyproject.toml and environment.yml."
    assert declared - imported == set(NEEDED_BUT_NOT_IMPORTED), "Remove what is unused, or give its reason."


def test_environment_yml_lists_the_same_dependencies():
    listed = [
        entry for entry in yaml.safe_load(text("environment.yml"))["dependencies"] if isinstance(entry, str)
    ]
    same_names = {re.sub(r"^[\w-]+", lambda name: CONDA_NAMES.get(name[0], name[0]), e) for e in listed}
    assert same_names - {"python=3.11", "nbval", "pip"} == set(PROJECT["dependencies"])


def test_the_lock_satisfies_every_dependency():
    locked = re.findall(r"^([\w.-]+)==(\S+)", text("requirements.lock"), re.MULTILINE)
    for wanted in map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["test"]):
        versions = [version for name, version in locked if name == wanted.name]
        assert versions and all(version in wanted.specifier for version in versions), wanted


def test_the_citation_has_the_version():
    assert yaml.safe_load(text("CITATION.cff"))["version"] == PROJECT["version"]


def test_the_reference_lists_every_public_name():
    reference = text("docs/reference/python.md")
    methods = [f"study.{name}" for name in vars(sbcvirt.Study) if not name.startswith("_")]
    assert [name for name in sbcvirt.__all__ + methods if f"`{name}".lower() not in reference.lower()] == []
    assert all(getattr(sbcvirt, name).__name__ == name for name in sbcvirt.__all__)
