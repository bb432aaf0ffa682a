"""The embedded try-on judge, which measures with DINOv2 and SigLIP 2 and asks no language model.

`photos` and `locating` find what is where, `readings` measure it, `gauges` put the measurements on
one scale, and `critique` words them. docs/inspector.md has the method.
"""
