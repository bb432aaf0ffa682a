"""Models fitted from scores to ratings, and how they do on rows that they have not seen."""
