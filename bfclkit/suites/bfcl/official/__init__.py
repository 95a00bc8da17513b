"""The official runner's files and tables, and its scorer as a second opinion."""
