"""Items, from manifests, Parquet, benchmark layouts or rows in memory."""
