"""Choose workloads by name, by pattern, or by the short code of a speed target."""

from fnmatch import fnmatchcase

CODES = {
    **{f"A1-d{d}": f"exact-d{d}" for d in (1, 2, 3)},
    **{f"A2-d{d}": f"exact-d{d}" for d in (8, 32)},
    **{f"A3-d{d}": f"counts-d{d}" for d in (2, 3)},
    "A4": "counts-d8",
    **{f"B{d}": f"kde-d{d}" for d in (1, 2, 3)},
    "B4-default": "kde-d8",
    "B4-loose": "kde-d8-loose",
    "B5": "epanechnikov-d2",
    "B6-counts": "counts-d1",
    "B6-knn": "knn-d1-k32",
    "B7": "knn-d2-k1000",
    "B9-query": "one-query",
    "B9-fit": "small-scott",
    **{f"C1-d{d}": f"histogram-d{d}" for d in (1, 2, 3)},
    **{f"C2-d{d}": f"mixture-d{d}" for d in (2, 16)},
    "C3": "knn-classifier",
    **{f"D1-d{d}": f"default-d{d}" for d in (1, 2, 3)},
    "D2": "small-default",
    "D3": "mixture-skewed",
    "E1": "counts-d2",
    **{f"E2-d{d}": f"counts-d{d}" for d in (3, 8)},
    **{f"E3-d{d}": f"knn-d{d}" for d in (2, 3, 8)},
    "E4": "knn-default",
    "F1": "kde-d4",
    **{f"F2-d{d}": f"kde-d{d}-1e6" for d in (5, 8, 12)},
    **{f"F3-d{d}": f"wide-knn-d{d}" for d in (32, 128, 768)},
    **{f"F4-d{d}": f"wide-kde-d{d}" for d in (32, 128, 768)},
    "G1": "table-fit",
    "G2-logpdf": "table-logpdf",
    "G2-quantile": "table-quantile",
}


def select(selector, names):
    """The names that match a pattern, or whose code is the selector or begins with it (A, A1)."""
    coded = {name for code, name in CODES.items() if selector in (code, code[0], code[:2])}
    return [name for name in names if name in coded or fnmatchcase(name, selector)]
