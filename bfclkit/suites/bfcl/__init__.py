"""The Berkeley Function Calling Leaderboard, v4."""
