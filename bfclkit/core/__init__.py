"""The domain: messages, the episode, records, protocols and errors."""
