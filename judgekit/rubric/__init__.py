"""Rubrics as data: their spec, their library, rendering them and reading replies to them."""

from judgekit.rubric.library import bundled_rubrics, load_rubric, start_rubric
from judgekit.rubric.rubric import Rubric

__all__ = ["Rubric", "bundled_rubrics", "load_rubric", "start_rubric"]
