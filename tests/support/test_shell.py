import ast
import subprocess
from importlib import import_module

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sbcvirt.board.tools import INSTALL_COMMANDS
from sbcvirt.platforms import PLATFORMS
from sbcvirt.platforms.docker import Engine
from sbcvirt.platforms.machine import Machine
from sbcvirt.support import shell
from tests.helpers import CHECKOUT

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
PACKAGE = CHECKOUT / "sbcvirt"
# What the variable part of a shell file's name can be.
CHOICES = {
    "self.container": [kind.container for kind in PLATFORMS.values() if issubclass(kind, Engine)],
    "self.hypervisor": [kind.hypervisor for kind in PLATFORMS.values() if issubclass(kind, Machine)],
    "package_manager(session.board)": list(INSTALL_COMMANDS),
}


@settings(max_examples=40, deadline=None, database=None)
@given(st.lists(TEXT, min_size=1, max_size=4))
@example(["$(id)", "`id`", "it's", '"', "", "a b", "*", "~", "-n", "\\", "a\nb\n", "; exit 1", "#"])
def test_values_stay_text_through_two_shells(values):
    script = shell.assign({"first": values[0]}) + 'printf "%s\\0" "$first"\n'
    script += shell.call("printf", "%s\\0", *values)
    output = subprocess.check_output(["sh", "-s"], input=shell.call("sh", "-c", script).encode())
    assert output.decode().split("\0")[:-1] == [values[0], *values]


@pytest.mark.parametrize(("value", "word"), [(True, "true"), (False, "false"), (None, "''"), (0, "0")])
def test_values_that_are_not_text(value, word):
    assert shell.word(value) == word


def test_pairs_keep_the_last_value_and_skip_other_lines():
    assert shell.pairs("Welcome\na=1\nb=x=y\na=2\nc=\n") == {"a": "2", "b": "x=y", "c": ""}


def test_last_words_are_short():
    assert shell.last_words("one\ntwo\n\n three \nfour\n") == "two / three / four"
    assert len(shell.last_words("x" * 10_000)) == 400


def test_library_joins_files_into_valid_shell():
    script = shell.library("board/limits", "board/facts") + "command -v print_file login_facts"
    assert subprocess.check_output(["sh", "-c", script]).split()[0] == b"print_file"


def names_in(argument):
    match argument:
        case ast.Constant(str(name)):
            return [name]
        case ast.JoinedStr([ast.Constant(folder), ast.FormattedValue(variable)]):
            return [folder + choice for choice in CHOICES[ast.unparse(variable)]]
    return []  # it hands on names that are given elsewhere


def shell_files_named_by(source):
    """The arguments of each `library` or `_library` call, and the module's `_LIBRARY`."""
    for node in ast.walk(ast.parse(source.read_bytes())):
        match node:
            case ast.Call(ast.Name("library") | ast.Attribute(attr="library" | "_library"), arguments):
                for argument in arguments:
                    yield from names_in(argument)
            case ast.Name("_LIBRARY", ast.Store()):
                yield from import_module(
                    ".".join(source.relative_to(CHECKOUT).with_suffix("").parts)
                )._LIBRARY


@pytest.fixture(scope="module")
def named():
    """Each name of a shell file, with a source file that uses it."""
    return {name: source for source in PACKAGE.rglob("*.py") for name in shell_files_named_by(source)}


def test_each_shell_file_that_is_named_exists(named):
    assert {name: source for name, source in named.items() if not (PACKAGE / f"{name}.sh").is_file()} == {}
    assert all(shell.library(name) for name in named)


def test_each_shell_file_is_named_by_something(named):
    present = {file.relative_to(PACKAGE).with_suffix("").as_posix() for file in PACKAGE.rglob("*.sh")}
    assert present - named.keys() == set()
