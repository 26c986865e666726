"""Public data files, from the folder in ECONSHRINK_DATA or else from their pinned addresses."""

import os
import tomllib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pooch
import rdata

SOURCES = tomllib.loads(Path(__file__).with_name("sources.toml").read_text("utf-8"))


class Unavailable(Exception):
    """A file is not at hand, so its study cannot run."""


def fetch(name):
    """Return the path of an original file, once its checksum is right."""
    source, folder = SOURCES[name], os.environ.get("ECONSHRINK_DATA")
    if folder:
        path = Path(folder) / name
        if not path.is_file():
            raise Unavailable(f"{name} is not in ECONSHRINK_DATA.")
        if pooch.file_hash(path) != source["sha256"]:
            raise ValueError(f"{path} is not the original: its checksum differs.")
    else:
        try:
            path = pooch.retrieve(
                source["url"], source["sha256"], name, pooch.os_cache("econshrink")
            )
        except OSError as error:
            raise Unavailable(
                f"{name} could not be downloaded ({type(error).__name__}). Offline, set "
                "ECONSHRINK_DATA to a folder of the originals."
            ) from error
    print(f"Data: {source['credit']}.")
    return path


def load(name):
    """Return a text file as a frame, or the one object in an R file."""
    if not name.lower().endswith((".rda", ".rdata")):
        return pd.read_csv(fetch(name), sep="\t")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # these old files do not state an encoding
        (found,) = rdata.read_rda(fetch(name)).values()
    return found.rename(columns=str) if isinstance(found, pd.DataFrame) else found


def fred(name, first, last, levels=()):
    """Return the series of "fred_md" or "fred_qd" that are complete between two dates.

    All but `levels` are made stationary as their authors advise, with logarithms times 100.
    """
    data = load(f"{name}.rda").astype(float)
    data.index = pd.period_range(
        "1959-01", periods=len(data), freq="M" if name == "fred_md" else "Q"
    )
    steps = pd.read_csv(fetch("fred_trans.csv"), index_col=0)[name]
    for column in data.columns.difference(levels):
        step, values = steps[column], data[column]
        values = 100 * np.log(values.where(values > 0)) if "log" in step else values
        values = 100 * values.pct_change() if "pct" in step else values
        for _ in range(("diff" in step) + ("2nd" in step)):
            values = values.diff()
        data[column] = values
    return data.loc[first:last].dropna(axis=1).copy()
