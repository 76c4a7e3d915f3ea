"""Tables of many models by many metrics: `evaluate`, `leaderboard`, `benchmark` and `rank_models`.

Each is in the file of its name. A report's interval comes about in three steps:

1. resampling/ scores every model on the same resamples. For `evaluate`, report_inputs.py finds the
   columns, segments.py splits the rows, and request.py has each segment scored.
2. The estimates are laid out as single numbers in an `EstimateTable` (estimate_table.py). A result
   by class, output or group is split up first (result_parts.py).
3. standings.py gives each model its interval and its tie with the best, and differences.py its
   difference from a baseline. report_cells.py joins those into the entries (entries.py) of a
   `Report` (tidy_report.py), in which gate.py looks for regressions.

gatherer.py and segment_streams.py take rows that come in batches. long_table.py and
repeated_runs.py take a benchmark's long table. tables/ writes every result out.
"""
