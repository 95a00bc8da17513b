"""The format of cases, and reading files of them."""
