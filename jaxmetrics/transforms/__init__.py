"""Functions that take a metric and give it another form."""
