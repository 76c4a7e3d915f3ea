"""Results as text, HTML, Markdown, LaTeX and data frames.

A result inherits its exports from `Tabular` (tabular.py), and describes itself as a `Page` of
cells. figures.py chooses the digits of the numbers. plain_text.py and latex.py fit a table to a
line.
"""
