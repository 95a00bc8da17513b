"""The user's tools: their definitions, their lint, and scripted results."""
