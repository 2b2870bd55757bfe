"""What a run has used, as its worker reports it."""

from typing import Annotated

from pydantic import Field

from taskctl.formats.inputs import Input, optional
from taskctl.formats.values import Name

Tokens = Annotated[int, Field(ge=0, le=10**13)]


class Usage(Input):
    input_tokens: Tokens | None = optional("With cache writes, without cache reads")
    cached_tokens: Tokens | None = optional("Cache reads")
    output_tokens: Tokens | None = optional("With reasoning")
    cost_usd: Annotated[float, Field(gt=0, le=10**9)] | None = optional("Null if it is not known")
    model: Name | None = optional("The model")
    session_id: Name | None = optional("The program's session")
