import pytest

from sbcvirt.board import secrets
from sbcvirt.board.board import Board
from sbcvirt.inventory.inventory import Entry


@pytest.fixture(autouse=True)
def no_typed_passwords(monkeypatch):
    monkeypatch.setattr(secrets, "_typed", {})


@pytest.fixture
def meter(tmp_path):
    """Makes a meter from its keys, as an inventory in tmp_path does."""

    def make(kind, **keys):
        entry = {"address": "local", "meter": {"kind": kind, **keys}}
        return Entry.model_validate(entry, context={"folder": tmp_path}).meter

    return make


@pytest.fixture(scope="module")
def board():
    """This machine. Checking a meter only reads."""
    with Board("pi-4", Entry(address="local"), as_root=False) as local:
        yield local
