"""Scorers that look at pixels without a language model, and distances between image sets."""
