"""Run with `python -m benchmarks [NAME…]`.

Each other module here, `boards` and `harness` aside, times one feature. It defines
`measure(bench: Bench) -> Iterator[Row]`, and is found by its file name.
"""
