"""What a metric is made of, the input rules, and the adapter for inputs on the host."""
