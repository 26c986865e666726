"""Public data files, from the folder in ECONSHRINK_DATA or else from their pinned addresses."""

import os
import tomllib
import warnings
from pathlib import Path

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
