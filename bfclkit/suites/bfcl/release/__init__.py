"""Finding the pinned bfcl-eval release, and loading its modules privately."""
