"""Plumbing that knows nothing of benchmarks: files, JSON, text, secrets and downloads."""
