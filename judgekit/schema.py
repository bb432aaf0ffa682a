"""Names that mean the same in every table of scores or ratings."""

RESERVED = (
    *("judge", "rater", "dimension", "score", "mos", "rating", "sample", "status", "rationale"),
    *("defects", "details", "level", "repeat", "rubric", "protocol", "readout", "served_model"),
    *("run", "scale_min", "scale_max", "higher_is_better"),
    *("score_low", "score_high", "calibration"),
)
"""Every other column is a slice."""

ANY_DIMENSION = "any"
"""That of a metric. Analyses repeat it under every dimension that was judged or rated."""
