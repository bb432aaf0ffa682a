"""The one loader of scores and ratings. It joins on ids and says aloud what did not join."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeAlias, TypedDict, Unpack, get_args
from unicodedata import normalize

import numpy as np
import pandas as pd

from judgekit.analysis.loading import ratings as rated
from judgekit.analysis.loading import scores as judged
from judgekit.analysis.loading.calibrated import origin
from judgekit.analysis.loading.layouts import Source, Wide, read_ratings
from judgekit.analysis.loading.plans import Plan, read_plan
from judgekit.analysis.loading.scoreset import PEOPLE, Ratings, ScoreColumn, ScoreSet, slice_of
from judgekit.config import Config, load_config
from judgekit.errors import InputError
from judgekit.io.cells import fold
from judgekit.schema import ANY_DIMENSION, ITEM, RESERVED
from judgekit.stats.arrays import Ints
from judgekit.text import count, listing, require_known

Sources: TypeAlias = Source | Sequence[Source]
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")


class Reading(TypedDict, total=False):
    """How to read scores and ratings. Every analysis takes these keywords."""

    columns: Mapping[str, str]
    """Our column names to the files'."""
    rated_as: Mapping[str, str]
    """The judges' dimensions to the raters'."""
    wide: Wide | None
    """What the columns of a ratings table are, where their names do not show it."""
    mos: rated.MosMethod
    random_sample: bool
    """Declares that the rated inputs were drawn at random."""
    plan: str | os.PathLike[str] | None
    """A plan file. Only ratings of its inputs count, or without ratings only scores of them."""
    cluster: str
    """The column whose values are independent of each other: `input`, or for example `person`."""
    judges: Collection[str]
    """Only these labels."""
    where: Mapping[str, str | Collection[str]]
    """Only items with these values in these columns."""
    lower_is_better: Collection[str]
    """Judges or dimensions whose tables do not say so themselves."""
    config: Config | str | os.PathLike[str] | None


@dataclass(frozen=True)
class _Options:
    """`Reading` with its defaults, which also refuses a misspelt keyword."""

    columns: Mapping[str, str] = field(default_factory=dict)
    rated_as: Mapping[str, str] = field(default_factory=dict)
    wide: Wide | None = None
    mos: rated.MosMethod = "mean"
    random_sample: bool = False
    plan: str | os.PathLike[str] | None = None
    cluster: str = "input"
    judges: Collection[str] = ()
    where: Mapping[str, str | Collection[str]] = field(default_factory=dict)
    lower_is_better: Collection[str] = ()
    config: Config | str | os.PathLike[str] | None = None


def names(given: str | Iterable[str]) -> list[str]:
    """One name or several."""
    return [given] if isinstance(given, str) else list(given)


def as_list(sources: Sources | None) -> list[Source]:
    if isinstance(sources, str | os.PathLike | pd.DataFrame):
        return [sources]
    return list(sources or ())


def load(
    scores: Sources | ScoreSet | None, human: Sources | None = None, **reading: Unpack[Reading]
) -> ScoreSet:
    """Read run folders, score tables and ratings. A `ScoreSet` is passed through as it is."""
    if isinstance(scores, ScoreSet):
        if human is not None or reading:
            raise InputError("These scores are already loaded. Give ratings and options to load().")
        return scores
    how, notes, mixed = _Options(**reading), list[str](), list[str]()
    if how.mos not in get_args(rated.MosMethod):
        raise InputError(f"mos is {listing(get_args(rated.MosMethod), joint='or')}.")
    config, lower = load_config(how.config), names(how.lower_is_better)
    rows, provenance = judged.gather_scores(as_list(scores), how.columns, notes)
    rows = judged.choose_judges(rows, names(how.judges))
    ratings = _gather_ratings(as_list(human), rows, how, notes)
    random = how.random_sample
    if how.plan and len(ratings):
        ratings, followed = _planned(ratings, read_plan(how.plan), "rated", notes)
        random |= followed
    elif how.plan:
        rows, _ = _planned(rows, read_plan(how.plan), "scored", notes)
    tables = [table for table in (rows, ratings) if len(table)]
    if not tables:
        raise InputError("There is nothing to analyse. Give a run folder or a table of scores.")
    known = [PEOPLE, *rows["judge"].unique(), *(d for t in tables for d in t["dimension"].unique())]
    require_known("judge or dimension", lower, dict.fromkeys(known))

    notes += _near_twins(tables)
    items, unsteady = _items(tables)
    items = _chosen(items, how.where, unsteady)
    rows, scorers = judged.name_scorers(_placed(rows, items), provenance, config, mixed)
    by_dimension: dict[str, Ratings] = {}
    if len(ratings):
        if PEOPLE in scorers:
            raise InputError(f"A judge is labelled {PEOPLE!r}, as the raters are. Rename it.")
        by_dimension = rated.ratings_of(
            _placed(ratings, items),
            len(items),
            notes,
            method=how.mos,
            random=random,
            lower_is_better=lower,
        )
        by_dimension = rated.match_dimensions(
            by_dimension, judged.named_dimensions(rows), how.rated_as
        )
        rows = origin.without_fitted(rows, by_dimension, notes)
    measures = judged.measures_of(rows, len(items), lower, notes)
    notes += _unmatched(items, measures, by_dimension)
    measures = judged.under_every_dimension(measures, by_dimension)
    cluster = _clusters(items, how.cluster, unsteady, notes)
    said = tuple(dict.fromkeys(notes + mixed))
    return ScoreSet(
        items,
        cluster,
        how.cluster,
        scorers,
        measures,
        by_dimension,
        config,
        said,
        tuple(mixed),
        unsteady,
    )


def _gather_ratings(
    sources: list[Source], scores: pd.DataFrame, how: _Options, notes: list[str]
) -> pd.DataFrame:
    files: list[Source] = []
    for source in sources:
        if isinstance(source, pd.DataFrame) or not Path(source).is_dir():
            files.append(source)
        elif inside := sorted(p for p in Path(source).iterdir() if p.suffix in _TABLE_SUFFIXES):
            files += inside
        else:
            raise InputError(f"The folder {source} holds no table of ratings.")
    dimensions = {how.rated_as.get(name, name) for name in judged.named_dimensions(scores)}
    inputs = scores["input"].unique().tolist()
    frames = [
        read_ratings(file, how.columns, notes, dimensions=dimensions, inputs=inputs, wide=how.wide)
        for file in files
    ]
    ratings = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    if frames and ratings["score"].isna().all():
        raise InputError("Every rating is empty. Check the file, or leave out --human.")
    return ratings


def _planned(
    rows: pd.DataFrame, plan: Plan, done: str, notes: list[str]
) -> tuple[pd.DataFrame, bool]:
    """The rows of the planned inputs, and whether they are a random sample as planned."""
    kept = rows[rows["input"].isin(plan.inputs)]
    inputs = set(kept["input"][kept["score"].notna()])
    if not inputs:
        raise InputError(f"None of the plan's inputs was {done}. Is this the right plan?")
    followed = inputs == set(plan.inputs[: len(inputs)])
    text = f"Plan {plan.hash[:12]}: {len(inputs):,} of its {len(plan.inputs):,} inputs were {done}"
    notes.append(text + ("." if followed else ", not in its order, so they may not be random."))
    if extra := rows["input"].nunique() - kept["input"].nunique():
        notes.append(f"Left out {count(extra, done + ' input')} that the plan does not name.")
    return kept, followed


def _near_twins(tables: list[pd.DataFrame]) -> Iterator[str]:
    """Names are matched exactly, so a slip in typing one would quietly split its rows off."""
    for column in ("system", "judge", "rater", "dimension"):
        spellings = defaultdict(list)
        found = (table[column].dropna().unique() for table in tables if column in table)
        for name in dict.fromkeys(chain(*found)):
            spellings[fold(normalize("NFKC", name)).rstrip(".")].append(name)
        for same in spellings.values():
            if len(same) > 1:
                yield (
                    f"{listing(map(repr, same))} count as different {column}s. "
                    "If they are one, spell them alike."
                )


def _items(tables: list[pd.DataFrame]) -> tuple[pd.DataFrame, frozenset[str]]:
    """Every item with its slices, and the columns that turn out not to describe items."""
    slices = [
        table[[name for name in table if name not in RESERVED and str(name)[:1] != "_"]]
        for table in tables
    ]
    rows = pd.concat(each.astype("str").drop_duplicates() for each in slices)
    grouped = rows.mask(rows == "").groupby(ITEM)
    variety = grouped.nunique().max()
    return grouped.first().fillna("").reset_index(), frozenset(variety.index[variety > 1])


def _chosen(
    items: pd.DataFrame, where: Mapping[str, str | Collection[str]], unsteady: frozenset[str]
) -> pd.DataFrame:
    for column, wanted in where.items():
        values = slice_of(items, column, unsteady)
        require_known(column, names(wanted), values.unique())
        items = items[values.isin(names(wanted))]
    return items.reset_index(drop=True)


def _placed(rows: pd.DataFrame, items: pd.DataFrame) -> pd.DataFrame:
    """The rows that belong to one of the items, with its number as `item`."""
    index = pd.MultiIndex.from_frame(items[ITEM])
    item = index.get_indexer(pd.MultiIndex.from_frame(rows[ITEM]))
    return rows.assign(item=item)[item >= 0]


def _unmatched(
    items: pd.DataFrame, measures: Sequence[ScoreColumn], ratings: Mapping[str, Ratings]
) -> list[str]:
    if not measures or not ratings:
        return []
    scored = np.any([each.seen for each in measures], axis=0)
    has_rating = np.any([each.mos.seen for each in ratings.values()], axis=0)
    notes = []
    for lone, kind in ((has_rating & ~scored, "ratings"), (scored & ~has_rating, "scores")):
        if lone.any():
            first, other = items[lone].iloc[0], "score" if kind == "ratings" else "rating"
            notes.append(
                f"{count(lone.sum(), 'item')} had {kind} but no {other}, such as input "
                f"{first['input']!r} of system {first['system']!r}."
            )
    dimensions = dict.fromkeys(m.dimension for m in measures if m.dimension != ANY_DIMENSION)
    unrated = [name for name in dimensions if name not in ratings]
    if unrated and (unjudged := [name for name in ratings if name not in dimensions]):
        notes.append(
            f"Only judges scored {listing(unrated)}, and only people rated {listing(unjudged)}. "
            f"If two of these are the same, say so as in --rated-as {unrated[0]}={unjudged[0]}."
        )
    return notes


def _clusters(items: pd.DataFrame, column: str, unsteady: frozenset[str], notes: list[str]) -> Ints:
    values = slice_of(items, column, unsteady)
    by_input = values.mask(values == "").groupby(items["input"])
    if (split := by_input.nunique() > 1).any():
        raise InputError(
            f"Cannot cluster by {column!r}: input {split.idxmax()!r} has several values of it. "
            "Choose a column that groups whole inputs, such as person."
        )
    label = by_input.transform("first")
    if unknown := items["input"][label.isna()].nunique():
        notes.append(f"{count(unknown, 'input')} had no {column}, and each counts as its own.")
    if column == "input" and "person" in items and "person" not in unsteady:
        people = items.loc[items["person"] != "", ["input", "person"]].drop_duplicates("input")
        if people["person"].duplicated().any():
            notes.append(
                f"The {count(len(people), 'input')} show only "
                f"{count(people['person'].nunique(), 'person image')}, so these intervals may be "
                "too narrow. Use --cluster person."
            )
    return pd.factorize(label.fillna("\0" + items["input"]), sort=True)[0]
