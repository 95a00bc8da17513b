"""The one life cycle of a run: plan, resume, execute, stop early, gate, report, sweep."""
