import pandas as pd

from sbcvirt import show


def test_every_row_is_shown_and_shared_labels_move_to_the_caption():
    table = pd.DataFrame({"unit": "s", "run": range(100), "mean": 1.23456, "empty": None, "sd": 1})
    lines = repr(show(table, without="sd")).splitlines()
    assert [line.split() for line in lines[:3]] == [["unit", "s"], ["run", "mean"], ["0", "1.235"]]
    assert len(lines) == 102


def test_text_stays_text():
    assert "<td>&lt;b&gt;pi&lt;/b&gt;</td>" in show(pd.DataFrame({"board": ["<b>pi</b>"]}))._repr_html_()


def test_a_code_is_left_out_beside_its_message():
    table = pd.DataFrame({"gap": ["No  KVM.\nAt all."], "gap_code": "unavailable", "note_code": "emulated"})
    assert list(show(table).cells) == ["gap", "note_code"]
    assert "<td>No KVM. At all.</td>" in show(table)._repr_html_()


def test_a_verdict_comes_first_or_next_to_its_id():
    table = pd.DataFrame({"board": ["pi"], "id": 1, "ratio": 2, "verdict": "slower"})
    assert list(show(table).cells) == ["id", "verdict", "board", "ratio"]
    assert list(show(table, without="id").cells) == ["verdict", "board", "ratio"]
    assert list(show(table, without="verdict").cells) == ["board", "id", "ratio"]
