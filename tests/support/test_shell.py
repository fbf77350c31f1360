import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sbcvirt.support import shell

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"))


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
