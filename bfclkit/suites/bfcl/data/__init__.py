"""BFCL's categories and samples, from the release or from the user."""
