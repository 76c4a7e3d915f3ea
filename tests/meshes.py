"""The meshes of CPU devices that the tests share, and what a program sends between them."""

import json
import re
from math import prod

import jax
from jax.sharding import AxisType


def mesh(kind=AxisType.Auto, size=4):
    return jax.make_mesh((size,), ("data",), (kind,), devices=jax.devices("cpu")[:size])


def square_mesh(kind=AxisType.Auto):
    return jax.make_mesh((2, 2), ("x", "y"), (kind, kind), devices=jax.devices("cpu"))


def largest_exchange(compiled):
    """The entries of the largest array that a collective gives a device."""
    return _largest_exchange_in(compiled.as_text())


def largest_exchange_in_loops(compiled):
    """As `largest_exchange`, but only in the bodies of loops and in what those call."""
    text = compiled.as_text()
    computations = dict(re.findall(r"^(%[\w.-]+) \(.*?\{\n(.*?)^\}", text, re.M | re.S))
    waiting = re.findall(r"body=(%[\w.-]+)", text)
    assert waiting, "The program has no loop."
    in_loops = {}
    while waiting:
        name = waiting.pop()
        if name in computations and name not in in_loops:
            in_loops[name] = computations[name]
            waiting += re.findall(r"%[\w.-]+", computations[name])
    return _largest_exchange_in("".join(in_loops.values()))


def _largest_exchange_in(text):
    kinds = "all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter"
    results = re.findall(rf"= (.*) (?:{kinds})[\w-]*\(", text)
    shapes = re.findall(r"\[[\d,]*\]", " ".join(results))
    return max((prod(json.loads(shape)) for shape in shapes), default=0)
