"""`compare` and `tune`: from an experiment to a leaderboard."""
