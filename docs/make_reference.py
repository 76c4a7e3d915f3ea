"""Write docs/reference.md from the docstrings."""

import inspect
import re
from pathlib import Path

import jaxmetrics as jm

SECTIONS = {
    "Regression": "errors explained deviance correlation elementwise",
    "Classification from labels": "agreement precision_recall confusion report",
    "Probabilities and decisions": "probabilities margins calibration",
    "Ranking": "areas curves thresholds trapezoid retrieval label_ranking",
    "Training losses": "losses surrogates",
    "Costs, dominance, bias and variance": "costs operating dominance ensemble",
    "Transformations": "streams variants custom checks",
    "Intervals and tests": "resampling delong contest results table",
    "Warnings": "notes",
}
HEAD = """# Reference

<!-- Made from the docstrings by `make docs`. -->

The examples assume `import jaxmetrics as jm`, with `np`, `jnp` and `partial` as usual. `**rows`
stands for `sample_weight=None, where=None, sample_ndim=1`, which the [input rules](inputs.md)
describe.
"""
ROWS = ", sample_weight=None, where=None, sample_ndim=1"


def signature(fn):
    if inspect.isclass(fn) and fn is not jm.nnx.Metric:
        return f"({', '.join(fn._fields)})" if hasattr(fn, "_fields") else ""
    own = inspect.signature(fn.__init__ if inspect.isclass(fn) else fn).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in own if p.name != "self"]
    return str(inspect.Signature(bare)).replace("*" + ROWS, "**rows").replace(ROWS, ", **rows")


def entry(name, thing, level=3):
    prose, *example = re.split(r"^(?=>>> )", inspect.getdoc(thing), maxsplit=1, flags=re.M)
    parts = [f"{'#' * level} {name}", prose.strip()]
    if not isinstance(thing, property) and (arguments := signature(thing)):
        parts.insert(1, f"`{name}{arguments}`")
    if (better := getattr(thing, "higher_is_better", None)) is not None:
        parts.append("Higher is better." if better else "Lower is better.")
    parts += [f"```pycon\n{text.replace('<BLANKLINE>', '').strip()}\n```" for text in example]
    if inspect.isclass(thing):
        for member, value in vars(thing).items():
            if member[0] != "_" and (inspect.isfunction(value) or isinstance(value, property)):
                parts.append(entry(f"{name}.{member}", value, level + 1))
    return "\n\n".join(parts)


def reference():
    modules = {name: getattr(jm, name).__module__.rpartition(".")[2] for name in jm.__all__}
    sections = {
        title: {n: getattr(jm, n) for own in listed.split() for n in modules if modules[n] == own}
        for title, listed in SECTIONS.items()
    }
    assert sum(map(len, sections.values())) == len(modules), "A module is in no section."
    sections["Flax"] = {"nnx.Metric": jm.nnx.Metric}
    sections["Plots"] = {f"plot.{name}": getattr(jm.plot, name) for name in jm.plot.__all__}
    index = [
        f"- **{title}:** " + ", ".join(f"[{n}](#{n.lower().replace('.', '')})" for n in names)
        for title, names in sections.items()
    ]
    body = [
        "\n\n".join([f"## {title}", *(entry(*item) for item in things.items())])
        for title, things in sections.items()
    ]
    return "\n\n".join([HEAD + "\n" + "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference())
