"""Tokens and dollars: as people type and read them, and as a worker reports what a run has used."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from taskctl.formats.inputs import Input, optional
from taskctl.formats.values import Name

_AMOUNT = re.compile(r"(\d{1,3}(?:[,_]\d{3})+|\d*)(\.\d+)?(e-?\d\d?)? ?([kmb]?)")
_SIZES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}


def _amount(value: object) -> object:
    """`1,500`, `2.5m` or `$20`."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if not isinstance(value, str):
        return value
    found = _AMOUNT.fullmatch(value.strip().lower().removeprefix("$"))
    if not (found and (found[1] or found[2])) or found[0].startswith("0,"):
        raise ValueError(f"{value[:60]!r} is not an amount; try 12.50, 500k or 2m")
    return round(float(found[0].rstrip("kmb").replace(",", "")) * _SIZES[found[4]], 9)


Tokens = Annotated[int, Field(ge=0, le=10**13), BeforeValidator(_amount), WithJsonSchema({"type": "integer"})]
Dollars = Annotated[float, Field(ge=0, le=10**9), BeforeValidator(_amount), WithJsonSchema({"type": "number"})]


def dollars(amount: float | None) -> str:
    return "" if amount is None else "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


class Usage(Input):
    input_tokens: Tokens | None = optional("With cache writes, without cache reads")
    cached_tokens: Tokens | None = optional("Cache reads")
    output_tokens: Tokens | None = optional("With reasoning")
    cost_usd: Annotated[float, Field(gt=0, le=10**9)] | None = optional("Null if it is not known")
    model: Name | None = optional("The model")
    session_id: Name | None = optional("The program's session")
