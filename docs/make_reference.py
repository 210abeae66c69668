"""Write docs/reference.md from the docstrings: `python docs/make_reference.py`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name

PAGE = Path(__file__).with_name("reference.md")
SECTIONS = {
    "Any table": ["AutoDensity"],
    "Nonparametric densities": ["KDE", "ParzenWindow", "KNNDensity", "SphericalKDE", "Histogram"],
    "Parametric densities": ["Gaussian", "NormalPrior", "NormalInverseWishart", "GaussianMixture"],
    "Classifiers": ["BayesClassifier", "KNNClassifier"],
    "Outliers": ["OutlierDetector"],
    "Information": ["entropy", "mutual_information", "kl_divergence"],
    "Functions": ["plot", "progress", "show_config"],
    "Drop-in classes": ["compat.gaussian_kde", "compat.KernelDensity"],
    "Drop-in functions": ["compat.mutual_info_regression", "compat.mutual_info_classif"],
    "Beyond one machine": ["distributed.Sharded"],
}
HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def page() -> str:
    objects = {name: resolve_name(f"densest.{name}") for row in SECTIONS.values() for name in row}
    shared = shared_methods(objects)
    contents = (
        f"- {title}: " + ", ".join(link(name, name) for name in names)
        for title, names in SECTIONS.items()
    )
    blocks = ["# Reference", "Made from the docstrings by `python docs/make_reference.py`."]
    blocks.append("\n".join(contents))
    for title, names in SECTIONS.items():
        blocks.append(f"## {title}")
        for name in names:
            blocks += entry(name, objects[name], shared)
    blocks += ["## Shared methods", "Each class above links to those that it has."]
    for method, title in shared.items():
        blocks += [f"### {title}", code(method.__name__, method), *markdown(method)]
    return "\n\n".join(blocks) + "\n"


def methods(cls: object) -> dict[str, object]:
    """The documented public methods that densest itself defines for a class."""
    names = [name for name in dir(cls) if name[0] != "_"] if inspect.isclass(cls) else []
    found = {name: inspect.unwrap(inspect.getattr_static(cls, name)) for name in names}
    return {
        name: value
        for name, value in found.items()
        if inspect.isfunction(value) and value.__module__.startswith("densest") and value.__doc__
    }


def shared_methods(objects: dict[str, object]) -> dict[object, str]:
    """The methods of the base classes, each with a heading of its own."""
    found = {
        method: name + " (classifiers)" * method.__qualname__.startswith("Classifier.")
        for cls in objects.values()
        for name, method in methods(cls).items()
        if method.__module__.startswith("densest._base")
    }
    return dict(sorted(found.items(), key=lambda item: item[1]))


def entry(name: str, value: object, shared: dict[object, str]) -> Iterator[str]:
    yield from (f"### {name}", code(f"densest.{name}", value), *markdown(value))
    links = [link(title, shared[m]) for title, m in methods(value).items() if m in shared]
    if links:
        yield f"**Shared methods:** {', '.join(links)}"
    for title, method in methods(value).items():
        if method not in shared:
            yield from (f"#### {name}.{title}", code(title, method), *markdown(method))


def link(text: str, heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
    return f"[`{text}`](#{anchor})"


def code(name: str, value: object) -> str:
    """The signature without its annotations, whose text differs between versions of NumPy."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return f"```python\n{name}{inspect.Signature(parameters)}\n```"


def markdown(value: object) -> Iterator[str]:
    """The paragraphs of a docstring, with NumPy-style lists of parameters as tables."""
    summary, *sections = HEADING.split(inspect.getdoc(value))
    yield summary.strip()
    for title, body in zip(sections[::2], map(str.strip, sections[1::2]), strict=True):
        if title in ("Parameters", "Attributes"):
            yield table(title[:-1], body)
        else:
            yield from (f"**{title}**", f"```python\n{body}\n```" if ">>>" in body else body)


def table(title: str, body: str) -> str:
    rows = [f"| {title} | Type | Meaning |", "|---|---|---|"]
    for item in re.split(r"\n(?=\S)", body):
        head, _, meaning = item.replace("|", r"\|").partition("\n")
        name, _, kind = head.partition(" : ")
        rows.append(f"| `{name}` | {kind} | {' '.join(meaning.split())} |")
    return "\n".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
