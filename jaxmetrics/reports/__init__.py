"""Tables of many models by many metrics: `evaluate`, `leaderboard`, `benchmark` and `rank_models`.

Each is in the file of its name.

- report_inputs.py finds the columns of `evaluate`, segments.py splits the rows, and request.py has
  resampling/ score each segment.
- estimate_table.py lays the estimates out as single numbers. A result by class, output or group is
  split up first (result_parts.py).
- standings.py gives each model its interval and its tie with the best, and differences.py its
  difference from a baseline.
- report_cells.py joins those into the entries (entries.py) of a `Report` (tidy_report.py), in which
  gate.py looks for regressions.

Rows that come in batches or partitions go into parts that merge, of which partial_report.py has the
public form.

- report_part.py is such a part. It holds rows (held_rows.py), a row of each class
  (class_examples.py), and states (segment_states.py) of the stream that stream_choice.py picks. All
  parts of a report share a recipe.py.
- reading_parts.py folds a source's chunks into one part, and on_dask.py has Dask do so.
- part_scores.py scores a part's segments. rows_in_memory.py does that for rows which were kept, and
  finds where the rows of an error came from.

tables/ writes every result out.

A benchmark's long table is sorted by long_table.py, and scored by repeated_runs.py and
repeated_samples.py. data_set_scores.py judges each data set and their mean, for the `Benchmark`
(benchmark_result.py) and for its differences and gate (benchmark_report.py).
"""
