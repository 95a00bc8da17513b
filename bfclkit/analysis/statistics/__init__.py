"""Intervals and tests. Closed forms use `math`, since importing numpy outlasts a small `score`."""
