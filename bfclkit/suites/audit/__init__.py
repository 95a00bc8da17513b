"""Audits of an agent's tool use on the user's own cases."""
