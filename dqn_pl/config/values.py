"""The kinds of value that a key can take."""

import math
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)

from dqn_pl.config.files import parse_yaml

MAX_ITEMS = 10_000  # of any list or mapping
MAX_CHARACTERS = 4096
MAX_MAGNITUDE = 1e30  # well inside float32


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str):  # quoted, or with leading zeros
        try:
            return int(value) if value.isdecimal() else float(value)
        except ValueError:
            raise ValueError("should be a number, such as 1000, 1_000 or 1e3") from None
    return value


def _text(value: Any) -> Any:
    if isinstance(value, bool | float):
        raise ValueError("should be text: put it in quotes")
    if isinstance(value, str):
        refuse("\0" in value, "should not hold a NUL character")
        refuse(len(value) > MAX_CHARACTERS, f"should have at most {MAX_CHARACTERS} characters")
    return str(value) if isinstance(value, int | PurePath) else value


def _plain(value: Any) -> Any:
    """What YAML and a checkpoint can store, with its keys as they were given."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, float):
        refuse(math.isnan(value), "should not hold NaN")
        return float(value)
    refuse(
        not isinstance(value, str | int | None),
        f"should hold only text, paths, numbers, lists and mappings, not a {type(value).__name__}",
    )
    return value


def _at_least(limit: int) -> AfterValidator:
    def check(value: int) -> int:
        refuse(value < limit, f"should be greater than or equal to {limit}")
        return value

    return AfterValidator(check)


def _in_float32(value: float) -> float:
    refuse(abs(value) > MAX_MAGNITUDE, f"should be between {-MAX_MAGNITUDE} and {MAX_MAGNITUDE}")
    return value


# The limits of these kinds are validators. As a Field, one would silently replace a key's own.
Count = Annotated[int, BeforeValidator(_number), _at_least(0)]
PositiveCount = Annotated[int, BeforeValidator(_number), _at_least(1)]
Steps = Annotated[Count, Field(le=10**12)]
PositiveSteps = Annotated[PositiveCount, Field(le=10**12)]
Seed = Annotated[Count, Field(le=2**53)]
Real = Annotated[float, BeforeValidator(_number), AfterValidator(_in_float32)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_number), AfterValidator(_in_float32)]
Probability = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
Text = Annotated[str, Field(min_length=1), BeforeValidator(_text)]
Plain = Annotated[Any, BeforeValidator(_plain)]
Arguments = Annotated[dict[str, Plain], BeforeValidator(lambda v: {} if v is None else v)]


def refuse(condition: object, message: str) -> None:
    if condition:
        raise ValueError(message)


class Section(BaseModel):
    """A group of keys. The string under a key is its help text."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        ser_json_inf_nan="constants",  # an argument of the user's own may be infinite
        use_attribute_docstrings=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _read_lists(cls, value: Any, info: ValidationInfo) -> Any:
        if get_origin(cls.model_fields[info.field_name or ""].annotation) is list:
            value = typed_list(value)
        too_long = isinstance(value, list | tuple | dict) and len(value) > MAX_ITEMS
        refuse(too_long, f"should have at most {MAX_ITEMS} items")
        return value


class ClassSpec(Section):
    class_path: Text
    init_args: Arguments = {}


def typed_list(value: Any) -> Any:
    """A list may be typed without brackets: as one item, with commas, or as numbers with spaces."""
    if isinstance(value, int | float):
        return [value]
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"[\d\s,._eE+-]+", value):
        with_commas = re.sub(r"(?<=\d)\s+(?=[\d-])", ", ", value)
        return parse_yaml(f"[{with_commas}]", value[:60])
    return [item.strip() for item in value.split(",")]


def class_list(value: Any) -> list[Any]:
    """One class or several, each a path or a mapping, as a list of mappings."""
    if value is None or isinstance(value, bool):
        return []
    if isinstance(value, str):
        value = value.replace(",", " ").split()
    items = value if isinstance(value, list | tuple) else [value]
    return [{"class_path": item} if isinstance(item, str) else item for item in items]
