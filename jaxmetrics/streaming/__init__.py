"""Metrics over batches: their state, its merging across devices, and its stored format.

| to follow | read |
|---|---|
| the public classes | `stream.py`, `nested.py`, `members.py` |
| what is static about a stream | `stream_options.py`, `settings.py`, `layout.py`, `packing.py` |
| an update | `updating.py`, then traced: `update_steps.py`, `increment.py`, `state.py` |
| a result | `stream_results.py`, then traced: `result_steps.py`, `state_outcomes.py` |
| flat results | `flat_results.py` |
| intervals | `cluster_ids.py`, `poisson_bootstrap.py`, `resample_estimates.py` |
| float64 batches | `float64_batches.py`, `exact.py`, `underflow.py` |
| several devices | `collective.py`, `copies.py` |
| a state for each segment | `state_stack.py`, `tiled_batch.py`, then traced: `stack_steps.py` |
| checkpoints | `format.py`, `storage.py` |

Other packages use a stream's public methods, `inspection.py` and `state_stack.py`.
"""
