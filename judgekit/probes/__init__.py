"""Testing a judge without ratings: spoil the user's own items, and see whether it notices."""
