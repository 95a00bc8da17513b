"""Models behind an HTTP server: their settings, the client, and the wire formats."""
