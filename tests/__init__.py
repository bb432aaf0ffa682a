"""A regular package, so that it wins over the top-level `tests` that ppi-python installs."""
