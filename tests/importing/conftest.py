from pathlib import Path

import pytest

from sbcvirt.campaign import store


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SBCVIRT_INVENTORY", raising=False)
    monkeypatch.setattr(store, "_RESERVE_BYTES", 1)


@pytest.fixture
def write():
    def write(name, text, encoding="utf-8"):
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write
