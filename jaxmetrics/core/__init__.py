"""What a metric is, and how one is called, compiled and finished.

| to follow | read |
|---|---|
| a definition | `define.py`, `definition.py`, `metric.py`, `plan.py`, `options.py` |
| a call, in Python | `bind.py`, `compute.py`, `prepare.py`, `call.py`, `present.py` |
| where it runs | `placement.py`, then `runner.py`, `padding.py`, `narrowing.py`, `devices.py` |
| a call, in the trace | `batch.py`, `pieces.py`, `finish.py`, `outcome.py` |
| errors and warnings | `diagnostics.py`, `bad_rows.py` |
"""
