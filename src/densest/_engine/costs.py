"""The cost model and every tuning constant. Times are nanoseconds on one core."""

import math

# A thread must have at least this much work to be worth waking.
THREAD_START_NS = 40_000

BLOCK = 64  # queries that walk the tree together; fixed by `walk.pxd`


def pair_ns(d: int) -> float:
    """One term of a kernel sum (rows A1 and A2)."""
    return 0.25 + 0.02 * d


def tree_ns(n: int, d: int) -> float:
    """Building a tree (row A5)."""
    return n * (d + 1) * 0.2 * math.log2(n + 1)


def sum_leaf_size(n: int, d: int, compact: bool) -> int:
    if n <= 1024:
        return n
    return 64 if compact and d <= 3 else 128 if d <= 4 else 256


def window_leaf_size(d: int) -> int:
    return 64 if d <= 2 else 128


def search_leaf_size(d: int) -> int:
    return 48 if d <= 3 else 128


def block_size(m: int, n: int, d: int) -> int:
    """Few queries still make several tasks, and no task is long enough to delay Ctrl-C."""
    return max(1, min(BLOCK, max(m // 8, 50_000 // n), 400_000_000 // (n * (d + 8))))


def window_ns(n: int, d: int) -> float:
    """One query's count, roughly; it only sets the number of threads."""
    return 20 + min(n * d / 16, 30 * n ** (1 - 1 / d) / 8)


def search_ns(n: int, d: int, k: int) -> float:
    """One query's neighbours, roughly; it only sets the number of threads."""
    return 60 + k + min(n, k * 3.0 ** min(d, 20)) * d / 16


def search_block_size(k: int) -> int:
    """Each query of a block holds about 2.5 k distances, and a thread at most 20 MB of them."""
    return max(1, min(BLOCK, 1_000_000 // k))


def dots_pay(d: int, tolerance: float) -> bool:
    """Whether dot products, in floats where they may be, beat differences (rows A2 and B4)."""
    return d >= 4 or tolerance >= 1e-4
