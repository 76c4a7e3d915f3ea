"""Scoring models on bootstrap resamples. Every interval from resampling takes these steps:

1. Read. metric_set.py checks the metrics, and model_set.py reads the models beside their data.
   Many models are sorted into stacks (stacker.py, stacks.py, model_matrix.py).
2. Draw. units.py says what is resampled, and resamples.py draws it, a chunk at a time.
3. Score. estimate_models.py gives an `Estimate` for each model and metric. replicates.py is the
   traced step that reweights the rows, and foreign.py calls a function from outside the library.
4. Summarise. bootstrap.py turns estimates into an interval or a test, as the reports do for tables.

The other files only spread the work, and change no result: schedules.py, stack_programs.py,
parallel.py, shared_sizes.py and progress.py.
"""
