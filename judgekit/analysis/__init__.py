"""Analyses: tables in, frozen results out. Nothing here calls a model."""
