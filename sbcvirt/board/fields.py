"""Field types that the inventory uses both for boards and for meters."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo


def _beside_inventory(path: Path, info: ValidationInfo) -> Path:
    # Unlike Path.expanduser, this leaves an unknown ~user for the next check to report.
    return Path((info.context or {}).get("folder", "."), os.path.expanduser(path)).absolute()  # noqa: PTH111


def not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


LocalPath = Annotated[Path, AfterValidator(_beside_inventory)]
Number = Annotated[float, BeforeValidator(not_boolean), Field(allow_inf_nan=False)]
Whole = Annotated[int, BeforeValidator(not_boolean)]
