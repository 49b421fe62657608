"""One page on the whole class, and a leaderboard for the class to see."""
