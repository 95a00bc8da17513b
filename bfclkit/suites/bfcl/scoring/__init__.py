"""The official verdict on an answer, its cause, and the leaderboard's columns."""
