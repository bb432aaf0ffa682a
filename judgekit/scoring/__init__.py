"""Running scorers over a dataset: jobs, resuming, dry runs and summaries."""
