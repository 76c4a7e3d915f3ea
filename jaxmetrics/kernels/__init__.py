"""Sorting, selection, counting and accurate sums: the arithmetic that differs by platform.

A kernel has a CPU branch and an accelerator branch, and `dispatch.py` chooses when the program is
compiled. Tests run both on the CPU. Sharded or symbolic shapes take the accelerator's branch, which
has no loop over samples.

| work | CPU | accelerator |
|---|---|---|
| sort | NumPy's; in a user's trace a radix sort; all pairs up to 256 rows | `lax.sort` |
| running counts | 32 flags to a word | the same |
| running float sums | a native loop in float64 | a scan of pairs, block by block |
| counts by class | a scatter | comparisons for small inputs, else the same |
| weighted counts | a float64 scatter | comparisons for few bins, else fixed-point integers |
| a state's pairs | one reduction for the small ones of a shape | plain sums, which XLA joins |
| median | counting passes, each guided by the last two | fixed passes, of four bits each |
| matching boxes | loops over the pairs that compete | a round for each rank of detection |
| interpolated precision | loops over the matched detections | running sums of all |

The CPU branches are shaped around what XLA fuses and vectorises. Run `make bench` after changing
one, or after upgrading JAX. `make gpu-compile` holds the accelerator branches to their budgets.
"""
