"""Times a call in R, if RSCRIPT names an Rscript."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

_PROGRAM = """
d <- read.csv("{file}")
run <- function() system.time(suppressMessages(suppressWarnings({{ {call} }})))[["elapsed"]]
invisible(run())
cat(median(replicate(5, run())))
"""


def seconds(call, frame):
    """The median time of a call on the frame `d`, after one to warm up; None without R."""
    if not (rscript := os.environ.get("RSCRIPT")):
        return None
    with TemporaryDirectory() as folder:
        frame.to_csv(file := Path(folder) / "data.csv", index=False)
        program = _PROGRAM.format(file=file.as_posix(), call=call)
        done = subprocess.run([rscript, "-e", program], capture_output=True, text=True, check=True)
    return float(done.stdout.split()[-1])
