"""Checks that are written as prose, and decided by a model."""
