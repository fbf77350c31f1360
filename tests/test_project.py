"""The project's own files agree with one another."""

import re
import tomllib

import yaml
from packaging.requirements import Requirement

import sbcvirt
from tests.helpers import CHECKOUT


def text(name):
    return (CHECKOUT / name).read_text(encoding="utf-8")


PROJECT = tomllib.loads(text("pyproject.toml"))["project"]


def test_environment_yml_lists_the_same_dependencies():
    listed = [
        entry for entry in yaml.safe_load(text("environment.yml"))["dependencies"] if isinstance(entry, str)
    ]
    same_names = {entry.replace("matplotlib-base", "matplotlib") for entry in listed}
    assert same_names - {"python=3.11", "nbval", "pip"} == set(PROJECT["dependencies"])


def test_the_lock_satisfies_every_dependency():
    locked = re.findall(r"^([\w.-]+)==(\S+)", text("requirements.lock"), re.MULTILINE)
    for wanted in map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["test"]):
        versions = [version for name, version in locked if name == wanted.name]
        assert versions and all(version in wanted.specifier for version in versions), wanted


def test_the_citation_has_the_version():
    assert yaml.safe_load(text("CITATION.cff"))["version"] == PROJECT["version"]


def test_the_reference_lists_every_public_name():
    reference = text("docs/reference.md")
    methods = [f"study.{name}(" for name in vars(sbcvirt.Study) if not name.startswith("_")]
    assert [name for name in sbcvirt.__all__ + methods if f"`{name}" not in reference] == []
    assert all(getattr(sbcvirt, name).__name__ == name for name in sbcvirt.__all__)
