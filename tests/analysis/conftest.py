import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table():
    """Scores from a list for each system: `table(a=[1, 2], b=[2, None])`."""

    def build(judge="j", **systems):
        rows = [
            (f"{at:03d}", system, judge, "overall", np.nan if score is None else score)
            for system, scores in systems.items()
            for at, score in enumerate(scores)
        ]
        return pd.DataFrame(rows, columns=["input", "system", "judge", "dimension", "score"])

    return build
