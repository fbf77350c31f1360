"""The project's Markdown pages, and the examples in them."""

import re

import pytest

from tests.helpers import CHECKOUT

MANUAL = CHECKOUT / "docs"
PATTERNS = ("*.md", "docs/**/*.md", "data/*/*.md", "tests/*/README.md", "tests/benchmarks/*/README.md")
PAGES = [page for pattern in PATTERNS for page in sorted(CHECKOUT.glob(pattern))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def name_of(page):
    """Such as `guide/sweeps`. A page outside the manual starts with `../`."""
    path = page.with_suffix("")
    return (
        path.relative_to(MANUAL).as_posix()
        if page.is_relative_to(MANUAL)
        else f"../{path.relative_to(CHECKOUT)}"
    )


def blocks(language, *names):
    return [
        pytest.param(code, id=f"{name_of(page)}-{number}")
        for page in PAGES
        for number, (kind, code) in enumerate(FENCE.findall(page.read_text(encoding="utf-8")))
        if kind == language and (not names or name_of(page) in names)
    ]


def codes(language, name):
    return [block.values[0] for block in blocks(language, name)]
