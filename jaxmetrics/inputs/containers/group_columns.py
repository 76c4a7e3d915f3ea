"""The columns that `groups=` holds, in whichever container they came."""

from collections.abc import Mapping

import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import fetched
from jaxmetrics.inputs.containers.take_apart import columns_of


def columns_of_groups(groups: object) -> list[object]:
    """The columns of a frame, a dict, a list of arrays or a table, on the host.

    It gives none for anything else, which is a single column.
    """
    by_name = groups if isinstance(groups, Mapping) else columns_of(groups)
    if by_name:
        return list(map(fetched, by_name.values()))
    if isinstance(groups, list | tuple):
        if all(getattr(column, "shape", ()) for column in groups):
            return list(map(fetched, groups))
        is_table = isinstance(groups[0], list | tuple)
    else:
        is_table = isinstance(groups, np.ndarray) and groups.ndim == 2
    return list(Argument("groups", groups).parts.as_objects().T) if is_table else []
