"""Work on many files at once. Threads are enough, since the decoders, LiteRT and torch let go of the interpreter."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    from loky import cpu_count

    return int(cpu_count(only_physical_cores=True))


def on_all_cores[Item, Answer](work: Callable[[Item], Answer], items: Sequence[Item]) -> Iterator[Answer]:
    """In order. If the caller stops early, what has not begun is dropped."""
    if len(items) < 2:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(cores())
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)
