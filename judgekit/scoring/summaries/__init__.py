"""Where a run or a comparison stands when its job ends."""
