"""MkDocs hooks, which add to the site what the repository already holds elsewhere.

The home page is the README, the examples' page shows the scripts, and the reference gets each name
in the public modules' `__all__`. Links are written for the repository, and adapted here.
"""

import ast
import re
from importlib import import_module
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
MODULES = "jaxmetrics", "jaxmetrics.summary", "jaxmetrics.plot", "jaxmetrics.nnx"


def reference():
    lines = []
    for module in map(import_module, MODULES):
        lines += [f"## {module.__name__}", module.__doc__.partition("\n")[0]]
        lines += [entry(module, name) for name in sorted(module.__all__, key=str.lower)]
    return "\n\n".join(lines)


def entry(module, name):
    directive = f"::: {module.__name__}.{name}"
    fields = getattr(getattr(module, name), "_fields", None)
    if fields is None:
        return directive
    # As members, a named tuple's fields would each read "Alias for field number 0".
    return (
        f"{directive}\n    options: {{members: false}}\n\nA named tuple: `({', '.join(fields)})`."
    )


def examples():
    lines = ["# Examples", "Run these from a clone, after `pip install '.[examples]'`."]
    for script in sorted(ROOT.glob("examples/*.py")):
        code = script.read_text()
        lines += [f"## {script.stem}", ast.get_docstring(ast.parse(code)), f"```python\n{code}```"]
    return "\n\n".join(lines)


def on_files(files, config):
    home = (ROOT / "README.md").read_text().replace("](docs/", "](")
    for name, text in {"index": home, "examples": examples()}.items():
        files.append(File.generated(config, f"{name}.md", content=text))
    return files


def on_page_markdown(markdown, page, **_):
    for link, on_site in {
        r"\]\((?:\.\./)?examples/(\w+)\.py\)": r"](examples.md#\1)",
        r"\]\((?:\.\./)?examples/?\)": "](examples.md)",
        r"\]\(\.\./README\.md": "](index.md",
        # The rest of the repository is not on the site, so only the link's text stays.
        r"\[([^]]+)\]\(\.\./[^)]*\)": r"\1",
    }.items():
        markdown = re.sub(link, on_site, markdown)
    if page.file.src_uri == "reference.md":
        return f"{markdown}\n\n{reference()}"
    if page.file.src_uri == "metrics.md":
        return re.sub(r"(?m)^\| `([\w.]+)` \|", r"| [`\1`][jaxmetrics.\1] |", markdown)
    return markdown
