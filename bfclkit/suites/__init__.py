"""The kinds of evaluation. Each plans its jobs, scores them, and opens its stored runs."""
