"""A saved calibration as a source of scores. `analysis.calibrate` fits one."""
