"""Statistics: arrays in, frozen results out. NaN marks a gap, and higher is better throughout."""
