"""The forest file format: a compressed NumPy archive of plain arrays, with a versioned JSON header."""

import json
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from windthrow.errors import StateError
from windthrow.methods.categorical import Categories
from windthrow.scoring.forest.model import Forest

_VERSION = 1
# The format's name for each array, and its attribute of `Forest`. A stored name must never change.
_STORED_ARRAYS = frozendict(
    features="features", weights="weights", cuts="cuts", lengths="lengths", middles="midpoints", frame="scaling"
)


class SavedForest(NamedTuple):
    forest: Forest
    parameters: dict[str, Any]
    offset: float
    categories: Categories
    feature_names: list[str] | None


def write_forest(path: str | PathLike[str], saved: SavedForest) -> None:
    header: dict = {"forest": [saved.forest.tree_count, saved.forest.sample_size], "parameters": saved.parameters}
    header |= {"offset": saved.offset, "categories": saved.categories, "feature_names": saved.feature_names}
    text = json.dumps({**header, "version": _VERSION}, default=lambda value: np.asarray(value).tolist())
    arrays: dict[str, Any] = {name: getattr(saved.forest, attribute) for name, attribute in _STORED_ARRAYS.items()}
    # The rename is atomic, so a crash cannot destroy an existing file.
    with TemporaryDirectory(dir=Path(path).parent) as directory:
        temporary_path = Path(directory, "forest.npz")
        np.savez_compressed(temporary_path, header=np.frombuffer(text.encode(), np.uint8), **arrays)
        temporary_path.replace(path)


def read_forest(path: str | PathLike[str]) -> SavedForest:
    with Path(path).open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(archive["header"].tobytes())
            if header["version"] <= _VERSION:
                return _parse_archive(archive, header)
        except Exception as error:  # zipfile, its codecs, NumPy and json share no narrower base class
            raise StateError(f"{path} is not a saved forest, or is damaged: {error}") from None
    raise StateError(f"{path} was saved by a later version of Windthrow (format {header['version']})")


def _parse_archive(archive: Any, header: dict[str, Any]) -> SavedForest:
    arrays = {attribute: np.ascontiguousarray(archive[name]) for name, attribute in _STORED_ARRAYS.items()}
    tree_count, sample_size = map(int, header["forest"])
    forest = Forest(**arrays, tree_count=tree_count, sample_size=sample_size)
    offset, names, feature_count = float(header["offset"]), header["feature_names"], forest.scaling.shape[1]
    categories = {int(column): list(labels) for column, labels in header["categories"].items()}
    is_finite = all(np.isfinite(part).all() for part in (offset, forest.weights, forest.lengths, forest.midpoints))
    if not is_finite or np.isnan(forest.cuts).any() or np.isnan(forest.scaling).any():
        raise ValueError("it contains NaN or infinite values")
    names_match = names is None or len(names) == feature_count
    if header["version"] != _VERSION or not names_match or not categories.keys() <= set(range(feature_count)):
        raise ValueError(f"its header does not describe a format {_VERSION} forest of {feature_count} features")
    return SavedForest(forest, dict(header["parameters"]), offset, categories, names)
