"""Commands that are more than one tool call.

`NOUN_VERB.py` or `VERB.py` holds a Typer function named `command`, and may set `CONTEXT_SETTINGS`. Listing
commands imports every module here, so heavy libraries are imported inside the function.
"""
