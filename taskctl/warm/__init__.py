"""Keeps taskctl's imports loaded between calls.

`client` offers a call to the `helper`, which passes it to a `worker`. Failing that, `cold` runs it in the caller's
process and has `control` start a helper for the next one.
"""
