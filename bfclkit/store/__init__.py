"""Where runs are kept: the project's folders, each run's manifest, and its journal."""
