"""Where rows come from. docs/data.md lists the kinds of data. Nothing here knows a model.

An `Input` (memory, binary, text, parquet, archives) yields batches, and a `Dataset` chains inputs.
"""
