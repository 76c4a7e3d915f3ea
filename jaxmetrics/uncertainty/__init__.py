"""Tests and intervals as formulas. Nothing here draws a bootstrap resample.

- estimate.py has `Estimate`: a metric's value on the data and on each resample.
- footing.py and basis.py find what else its interval depends on: the range, a further row, and the
  effective number of units.
- doubt.py has the default method, which intervals.py and paired.py turn into an interval or a test.
- spread.py, links.py and distributions.py have the formulas that those use.
- confidence_set.py finds the models that cannot be told from the best.
- run_variance.py widens intervals and ties for the scatter of several training runs.
- rank_tests.py has Friedman's, Nemenyi's and Wilcoxon's tests, for models on many data sets.
- delong.py and mcnemar.py are the public tests of those names.
"""
