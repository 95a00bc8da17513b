"""The user's own agents, and the threads that their code runs on."""
