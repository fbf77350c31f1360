import codecs
import gzip

import pytest

from sbcvirt.support import text
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.text import read_text, strip_terminal_codes

TEXT = "board,value\ncafé,12 °C €\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_every_encoding_and_line_end_gives_the_same_text(tmp_path, encoding, ending):
    file = tmp_path / "log"
    file.write_bytes(TEXT.replace("\n", ending).encode(encoding))
    assert read_text(file) == read_text(str(file)) == TEXT


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", ""),
        (codecs.BOM_UTF16_BE + b"\0a", "a"),
        (codecs.BOM_UTF8 + b"caf\xe9", "café"),
        (b"12 \xb5s", "12 µs"),
        (b"f\x81r 12 \xb5s", "f\x81r 12 µs"),  # Windows-1252 has no 0x81
    ],
)
def test_edge_cases(tmp_path, caplog, data, expected):
    (tmp_path / "log").write_bytes(data)
    assert read_text(tmp_path / "log") == expected
    assert caplog.messages == []


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_its_byte_order_mark(tmp_path, encoding):
    (tmp_path / "log").write_bytes(f"\ufeff{TEXT}".encode(encoding))
    assert read_text(tmp_path / "log") == TEXT
    (tmp_path / "log").write_bytes(TEXT.encode(encoding))
    with pytest.raises(SbcvirtError, match=r"no byte-order mark\..*save it as UTF-8"):
        read_text(tmp_path / "log")


@pytest.mark.parametrize("data", [gzip.compress(TEXT.encode()), bytes(100), bytes(range(1, 256))])
def test_binary_is_refused(tmp_path, data):
    (tmp_path / "log").write_bytes(data)
    with pytest.raises(SbcvirtError, match="binary"):
        read_text(tmp_path / "log")


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(SbcvirtError, match=r"no file .*absent"):
        read_text(tmp_path / "absent")
    with pytest.raises(SbcvirtError, match="is a folder"):
        read_text(tmp_path)


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "log").open("wb") as sparse:
        sparse.truncate(text.SIZE_LIMIT + 1)
    with pytest.raises(SbcvirtError, match="limit of 1 GB"):
        read_text(tmp_path / "log")


def test_terminal_codes_are_dropped():
    assert strip_terminal_codes("\x1b]0;title\x07\x1b[?2004l\x1b[1;32m12.5\x1b(B\x1b[m s\x1b[K") == "12.5 s"
