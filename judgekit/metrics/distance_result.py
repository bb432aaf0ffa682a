"""What `distance` finds, and its table."""

from dataclasses import dataclass

from judgekit.output.results import EstimateCell, Result, Table
from judgekit.stats.base import Estimate
from judgekit.text import count, listing


@dataclass(frozen=True)
class Distance:
    system: str
    n: int
    frechet: Estimate
    kernel: Estimate
    behind_nearest: Estimate | None
    """Its kernel distance less the smallest, where the systems have the same inputs."""


@dataclass(frozen=True, kw_only=True)
class DistanceResult(Result):
    heading = "Distances between sets of images"
    distances: tuple[Distance, ...]
    """By kernel distance, nearest first."""
    extractor: str
    real: str
    real_images: int
    seed: int
    higher_is_better: bool = False

    def tables(self) -> list[Table]:
        rows = [
            [
                *(row.system, row.n, EstimateCell(row.frechet, 1), EstimateCell(row.kernel)),
                EstimateCell(row.behind_nearest, style="signed"),
            ]
            for row in self.distances
        ]
        return [
            Table(
                "distances",
                f"Distance to {self.real} ({self.real_images:,}); lower is better",
                ["System", "n", f"FD-{self.extractor}", f"KD-{self.extractor}", "KD less nearest"],
                rows,  # type: ignore[arg-type]
                "Fréchet and kernel distance, with 95% jackknife intervals. They are not FID and "
                "KID, which use Inception features, and do not compare with those.",
            )
        ]


def conclude(result: DistanceResult) -> str:
    nearest, *others = result.distances
    figure = f"KD-{result.extractor} {EstimateCell(nearest.kernel).in_words()}"
    against = f"{count(result.real_images, 'real image')}"
    if not others:
        return f"{nearest.system} has {figure} against {against}."
    if not others[0].behind_nearest:
        return "The systems were not run on the same inputs, so their distances are not ranked."
    close = [
        row.system for row in others if not (row.behind_nearest and row.behind_nearest.above())
    ]
    rest = f"but not clearly nearer than {listing(close)}" if close else "clearly ahead of the rest"
    return f"{nearest.system} is nearest to the {against}, at {figure}, {rest}."
