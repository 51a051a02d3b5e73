"""Counts of the elements and space groups on each side, and what an uncovered cluster is made of."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd


def count_by(train: Sequence[Iterable], pool: Sequence[Iterable], values: pd.DataFrame) -> pd.DataFrame:
    """For each tag: the training rows and candidates that have it, and the candidates' mean `values`."""
    tags = pd.Series([list(own) for own in pool], dtype=object).explode().dropna()
    counts = {"training": Counter(tag for own in train for tag in own), "pool": Counter(tags)}
    table = pd.DataFrame(counts).fillna(0).astype(int).sort_index()
    return table.join(values.iloc[tags.index].groupby(tags.to_numpy()).mean())


def describe_clusters(
    candidates: pd.DataFrame, training_rows: list[int], train: np.ndarray, pool: np.ndarray, names: list[str]
) -> pd.DataFrame:
    """One row for each uncovered cluster, the one with most risk in total first."""
    records = []
    spread = np.maximum(train.std(axis=0), 0.1 * np.vstack([train, pool]).std(axis=0)) + 1e-300
    for number, trained in enumerate(training_rows, 1):
        chosen = (candidates.cluster == number).to_numpy()
        members, typical = candidates[chosen], np.median(pool[chosen], axis=0)
        usual = np.median(train, axis=0)
        traits = [
            f"{names[i]} is about {typical[i]:.3g} (training: {usual[i]:.3g})"
            for i in np.argsort(-np.abs(typical - train.mean(axis=0)) / spread)[:2]
        ]
        if "space_group" in members and (groups := members.space_group.value_counts(normalize=True)).any():
            traits[:0] = [f"{groups.iloc[0]:.0%} are in space group {groups.index[0]}"] * int(
                groups.iloc[0] > 0.5
            )
        examples = members.get("formula", members.name).iloc[:3]
        records.append(
            (number, len(members), trained, members.risk.mean(), "; ".join(traits), ", ".join(examples))
        )
    table = pd.DataFrame(records, columns=["cluster", "candidates", "training", "risk", "traits", "examples"])
    return table.iloc[np.argsort(-table.candidates * table.risk)].reset_index(drop=True)
