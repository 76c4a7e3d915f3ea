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

gatherer.py and segment_streams.py take rows that come in batches. long_table.py and
repeated_runs.py take a benchmark's long table. tables/ writes every result out.
"""
