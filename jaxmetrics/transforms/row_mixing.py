"""`mixes_rows`: finds out from a formula's jaxpr whether one row's term depends on other rows."""

from collections.abc import Sequence

from jax.extend.core import Jaxpr, JaxprEqn, Var, jaxprs_in_params

from jaxmetrics.inputs.types import Shape


def mixes_rows(jaxpr: Jaxpr, rows: Shape) -> bool:
    """Whether some step works along the rows of an array that depends on the arguments.

    `rows` is the shape of the leading axes that must be kept apart.
    """
    from_arguments = set(jaxpr.invars)
    for step in jaxpr.eqns:
        operands = _operands_among(step, from_arguments)
        if not operands:
            continue
        from_arguments.update(step.outvars)
        for position, operand in operands.items():
            shape = getattr(operand.aval, "shape", ())
            if _holds_rows(shape, _axes_mixed(step, position), rows):
                return True
        if any(mixes_rows(inner, rows) for inner in jaxprs_in_params(step.params)):
            return True
    return False


def _operands_among(step: JaxprEqn, variables: set[Var]) -> dict[int, Var]:
    """Those operands of the step that are among the variables, by their position."""
    return {
        position: operand
        for position, operand in enumerate(step.invars)
        if isinstance(operand, Var) and operand in variables
    }


def _holds_rows(shape: Shape, axes: Sequence[object], rows: Shape) -> bool:
    """Whether one of these axes of an array is an axis of the rows, as far as shapes can tell."""
    for axis, length in enumerate(rows):
        if axis in axes and length != 1 and shape[: axis + 1] == rows[: axis + 1]:
            return True
    return False


def _axes_mixed(step: JaxprEqn, position: int) -> Sequence[object]:
    """The axes of an operand that a reduction, a running total, a sort or a product works along."""
    name = step.primitive.name
    if name == "dot_general":
        contracted_axes, _ = step.params["dimension_numbers"]
        return contracted_axes[position]
    if name == "sort":
        return (step.params["dimension"],)
    if name.startswith("cum"):
        return (step.params["axis"],)
    return step.params.get("axes", ())
