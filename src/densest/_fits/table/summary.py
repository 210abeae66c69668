"""What was inferred and chosen for a table, in words."""

from typing import Any

import numpy as np

from densest._fits.table.fit import TableFit
from densest._validation.encoding import CategoryEncoding


def labels_of(fit: TableFit) -> list[Any]:
    """Each column's name, or else its position."""
    names = fit.columns.names
    return list(range(fit.columns.count)) if names is None else names.tolist()


def kinds_of(fit: TableFit) -> dict[Any, str]:
    return dict(zip(labels_of(fit), (each.kind for each in fit.encoding.of_columns), strict=True))


def atoms_of(fit: TableFit) -> dict[Any, Any]:
    labels, encodings = labels_of(fit), fit.encoding.of_columns
    return {
        labels[column]: encodings[column].decode(ordered.atoms.copy()).values
        for column, ordered in fit.blend.variables.ordered.items()
        if len(ordered.atoms)
    }


def summary_of(fit: TableFit) -> str:
    labels, atoms = labels_of(fit), atoms_of(fit)
    width = max(len("Column"), *(len(str(label)) for label in labels))
    lines = [f"{'Column':{width}}  Kind"]
    for column, (label, encoding) in enumerate(zip(labels, fit.encoding.of_columns, strict=True)):
        notes = _notes(fit, column)
        if label in atoms:
            notes.append(f"atoms at {', '.join(map(str, atoms[label]))}")
        lines.append(f"{label!s:{width}}  {encoding.kind:10}  {'; '.join(notes)}".rstrip())
    lines += ["", "Weight  Member"]
    for member, weight in fit.blend.member_weights().items():
        lines.append(f"{weight:6.3f}  {fit.member_names[member]}")
    return "\n".join(lines)


def _notes(fit: TableFit, column: int) -> list[str]:
    encoding = fit.encoding.of_columns[column]
    if isinstance(encoding, CategoryEncoding):
        count = len(encoding.levels)
        return [{0: "empty", 1: "constant"}.get(count, f"{count:,} levels")]
    ordered, notes = fit.blend.variables.ordered[column], []
    support, unit = ordered.support, " day(s)" * (encoding.kind == "time")
    if 0 < ordered.lattice.step < np.inf:
        notes.append(f"steps of {ordered.lattice.step:.4g}{unit}")
    if support.cut is not None:
        notes.append(f"period {support.width:g}{unit}")
    elif support.low > -np.inf or support.high < np.inf:
        low, high = fit.encoding.exact_values(np.array([support.low, support.high]), column)
        notes.append(f"from {low} to {high}")
    return notes
