"""Tables of measured columns, from the data that scikit-learn and statsmodels bundle.

Each data set's source and terms are in its `DESCR` (scikit-learn) or `SOURCE` and `COPYRIGHT`
(statsmodels).
"""

import importlib

import numpy as np


def _statsmodels(name, columns):
    frame = importlib.import_module(f"statsmodels.datasets.{name}").load_pandas().data
    frame = frame.iloc[:, columns] if isinstance(columns, slice) else frame[columns.split()]
    return frame.dropna().to_numpy(float)


def held_out_tables():
    """Data sets that played no part in setting the constants of `auto`."""
    sunspots = _statsmodels("sunspots", "SUNACTIVITY")[:, 0]
    co2 = _statsmodels("co2", "co2")[:, 0]
    orders = _statsmodels("elec_equip", slice(0, 1))[:, 0]
    nile = _statsmodels("nile", "volume")[:, 0]
    return {
        "copper market": _statsmodels("copper", slice(0, 5)),
        "Danish money demand": _statsmodels("danish_data", "lrm lry lpy ibo ide"),
        "German interest, inflation": _statsmodels("interest_inflation", "Dp R"),
        "fertility by decade": _statsmodels("fertility", "1970 1980 1990 2000 2010"),
        "heart transplants": _statsmodels("heart", "survival age"),
        "strikes": _statsmodels("strikes", "duration iprod"),
        "sunspots, 3 years": np.c_[sunspots[:-2], sunspots[1:-1], sunspots[2:]],
        "CO2, 13 readings apart": np.c_[co2[:-13], co2[13:]],
        "equipment orders, 3 lags": np.c_[orders[:-12], orders[11:-1], orders[12:]],
        "Nile flow, 2 years": np.c_[nile[:-1], nile[1:]],
    }


def tuning_tables():
    """Most of those on which the constants were set."""
    from sklearn import datasets

    cancer, wine = datasets.load_breast_cancer().data, datasets.load_wine().data
    return {
        "iris": datasets.load_iris().data,
        "wine, first 6": wine[:, :6],
        "wine, last 10": wine[:, 3:],
        "breast cancer, means": cancer[:, :10],
        "breast cancer, errors": cancer[:, 10:20],
        "diabetes": datasets.load_diabetes(scaled=False).data[:, [0, 2, 3, 4, 5, 6, 8, 9]],
        "Engel's budgets": _statsmodels("engel", slice(None)),
        "county cancer counts": _statsmodels("cancer", slice(None)),
        "US economy": _statsmodels("macrodata", "realgdp realcons realinv cpi unemp"),
        "US rates": _statsmodels("macrodata", "infl unemp tbilrate"),
        "school districts": _statsmodels("star98", slice(2, 10)),
        "state crime": _statsmodels("statecrime", slice(None)),
        "Grunfeld's firms": _statsmodels("grunfeld", slice(0, 3)),
        "El Nino": _statsmodels("elnino", slice(1, 7)),
        "travel costs": _statsmodels("modechoice", "ttme invc invt gc"),
    }
