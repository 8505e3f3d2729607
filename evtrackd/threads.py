"""Work for a second core. The network, the compiled loops and decompression all run without the GIL."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """In order. Unlike an executor's `map`, it takes the items only as it needs them."""
    pool, coming = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for item in items:
            coming.append(pool.submit(function, item))
            if len(coming) > 3 * threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead[Item](items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items, made by another thread a few ahead of their use. An error comes in its turn."""
    for found in in_parallel(lambda _: list(itertools.islice(items, 1)), itertools.count(), threads=1):
        if not found:
            return
        yield found[0]
