"""Runs independent tasks where joblib is set to, with the same numbers for any number of jobs."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from numbers import Integral
from threading import Lock, local
from typing import Any

import numpy as np

_PATIENCE = 2.0  # seconds before a progress bar appears
_WORTH_SHARING = 1_000_000  # values for each thread, which take as long to copy as it does to start
_worker = local()


def stream(seed: int, k: int) -> np.random.Generator:
    """The k-th generator spawned from a seed."""
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(k,))))


class _OneThread:
    """Holds BLAS to one thread while any thread is inside; the limit is process-wide."""

    def __init__(self) -> None:
        self.lock, self.users, self.limit = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.limit.close()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (it loads a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_one_thread = _OneThread()


def _task[Answer](work: Callable[[Any], Answer], task: Any) -> Answer:
    _worker.busy = True
    try:
        with _one_thread:
            return work(task)
    finally:
        _worker.busy = False


def share(function: Callable[[int, int], None], low: int, high: int, size: int) -> None:
    """Split a range of work on `size` numbers in memory among as many threads as BLAS may use."""
    count = 1
    if size > _WORTH_SHARING:
        libraries = _libraries().select(user_api="blas").lib_controllers
        count = min((each.num_threads for each in libraries), default=1)
        count = min(count, size // _WORTH_SHARING + 1)
    if count == 1:
        return function(low, high)
    edges = np.linspace(low, high, count + 1).astype(int).tolist()
    with _one_thread, ThreadPoolExecutor(count - 1) as pool:
        others = pool.map(function, edges[1:-1], edges[2:])
        function(edges[0], edges[1])
        list(others)
    return None


def unless_light(n_jobs: int | None, light: bool) -> int | None:
    """One job where starting threads would cost more than they save, unless the user chose."""
    if n_jobs is not None or not light or getattr(_worker, "busy", False):
        return n_jobs
    options = _options(None)
    return 1 if options["n_jobs"] == -1 and _on_threads(options) else None


def _options(n_jobs: int | None) -> dict[str, Any]:
    """Follow an active joblib.parallel_config; otherwise use threads, one for each core."""
    from joblib import parallel_config
    from joblib.parallel import get_active_backend

    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    with parallel_config() as config:
        prefer, configured = config["prefer"], config["n_jobs"]
    backend = get_active_backend(prefer="processes" if prefer == "processes" else "threads")[0]
    jobs = n_jobs or (configured if isinstance(configured, Integral) else -1)
    return {"n_jobs": jobs, "backend": backend, "mmap_mode": "c"}


def run[Answer](
    function: Callable[..., Answer],
    shared: Sequence[Any],
    tasks: Sequence[Any],
    n_jobs: int | None,
    *,
    label: str = "",
    sizes: Sequence[int] | None = None,
) -> list[Answer]:
    """Return function(*shared, task) for each task. A long run has a label, and shows progress."""
    if getattr(_worker, "busy", False):  # inside a task, the cores are taken
        return [function(*shared, task) for task in tasks]
    sizes = sizes or [1] * len(tasks)
    answers = []
    with _progress(label, sum(sizes)) as advance, ExitStack() as stack:
        jobs = _start(partial(function, *shared), tasks, _options(n_jobs), stack, not label)
        for answer, size in zip(jobs, sizes, strict=True):
            answers.append(answer)
            advance(size)
    return answers


def _start[Answer](
    work: Callable[[Any], Answer],
    tasks: Sequence[Any],
    options: dict[str, Any],
    stack: ExitStack,
    brief: bool,
) -> Iterable[Answer]:
    from joblib import Parallel, delayed

    backend = options["backend"]
    count = min(backend.effective_n_jobs(options["n_jobs"]), len(tasks))
    if options["n_jobs"] == 1 or (count <= 1 and _on_threads(options)):
        stack.enter_context(_one_thread)
        return (_task(work, task) for task in tasks)
    # Libraries change the warning filters in ways that threads can leave half undone.
    stack.enter_context(warnings.catch_warnings())
    if brief and _on_threads(options):  # joblib polls every 10 ms, which would double such a step
        pool = ThreadPoolExecutor(count)
        stack.callback(pool.shutdown, cancel_futures=True)
        # A worker queues the tasks: Ctrl-C in the middle of that would leave the pool locked.
        return pool.submit(pool.map, partial(_task, work), tasks).result()
    if hasattr(backend, "client"):  # Dask
        work = _sent_once(partial(_by_number, work, tasks), backend.client)
        tasks = range(len(tasks))
    form = "generator" if backend.supports_return_generator else "list"
    parallel = Parallel(return_as=form, batch_size=1, **options)
    jobs: Iterable[Answer] = parallel(delayed(_task)(work, task) for task in tasks)
    return jobs


def _on_threads(options: dict[str, Any]) -> bool:
    return bool(getattr(options["backend"], "uses_threads", False))


def _by_number[Answer](work: Callable[[Any], Answer], tasks: Sequence[Any], k: int) -> Answer:
    return work(tasks[k])


def _sent_once(work: Any, client: Any) -> Any:
    """Hand the data to a Dask scheduler as a task. Scattered, it would die with its worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_identity, work), pure=False)


def _identity(work: Any) -> Any:
    return work


@contextmanager
def _progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call as work is done. Only a terminal or a notebook gets a bar."""
    watched = label and ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()))
    start, done, bar = time.monotonic(), 0, None

    def advance(size: int) -> None:
        nonlocal done, bar
        done += size
        if bar is not None:
            bar.update(size)
        elif watched and time.monotonic() - start > _PATIENCE:
            from tqdm import tqdm

            bar = tqdm(total=total, initial=done, desc=label, leave=False)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
