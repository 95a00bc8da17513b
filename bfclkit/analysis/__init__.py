"""What is worked out from a run: its summary, its causes, and how it differs from another."""
