"""Check what users write in configuration files, and say what is wrong in one line."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator

from sbcvirt.support.errors import SbcvirtError, unknown_name


class ConfigModel(BaseModel):
    """A table of keys and values. Its validators raise ValueError with the next step."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @classmethod
    def read(cls, keys: object, **context: object) -> Self:
        """The error never repeats a value, which may be a password."""
        try:
            return cls.model_validate(keys, context=context)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            problem = first["msg"].removeprefix("Value error, ").removesuffix(".")
            raise SbcvirtError(f"{key}: {problem}." if key else f"{problem}.") from None

    @classmethod
    def check_keys(cls, keys: dict[str, Any], context: dict[str, Any]) -> None:
        """The keys are checked before the values, since a misspelt key also makes the right one missing."""
        for key in keys:
            if key not in cls.model_fields:
                raise ValueError(unknown_name("key", key, cls.model_fields))

    @model_validator(mode="before")
    @classmethod
    def _keys_first(cls, keys: object, info: ValidationInfo) -> object:
        if isinstance(keys, dict):
            cls.check_keys(keys, info.context or {})
        return keys
