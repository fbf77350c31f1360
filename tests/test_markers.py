import pytest

from tests.conftest import LONG
from tests.helpers import CHECKOUT


@pytest.mark.parametrize("entry", LONG)
def test_what_is_listed_as_long_exists(entry):
    """A test that was moved or renamed would silently join `make test-quick`."""
    path, _, test = entry.partition("::")
    assert (CHECKOUT / "tests" / path).exists()
    assert not test or f"def {test}" in (CHECKOUT / "tests" / path).read_text(encoding="utf-8")
