"""Scoring models on bootstrap resamples, which gives the `Estimate`s that intervals come from.

- metric_set.py checks the metrics, and model_set.py reads the models beside their data. Many models
  are sorted into stacks (stacker.py, stacks.py, model_matrix.py).
- units.py says what is resampled, and resamples.py draws it, a chunk at a time.
- estimate_models.py scores the models. It hands the library's metrics to schedules.py, which runs
  replicates.py, the traced step that reweights the rows. foreign.py calls any other function.
- stack_programs.py, parallel.py, shared_sizes.py and progress.py help to spread that work, and
  change no result.
- bootstrap.py has the public `bootstrap` and `compare`.
"""
