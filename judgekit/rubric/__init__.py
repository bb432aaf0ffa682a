"""Rubrics as data: their spec, their library, rendering them and reading replies to them."""

from judgekit.rubric.library import Rubric, load_rubric

__all__ = ["Rubric", "load_rubric"]
