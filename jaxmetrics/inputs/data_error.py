"""The error for a bad value in a call's data."""

from jaxmetrics.inputs.faults import Fault


class DataError(ValueError):
    """A `ValueError` that says where the bad value is, so that no code needs to read its message.

    Attributes:
        argument: The argument that holds it, such as "y_true". None if no single one is to blame.
        row: Its position on axis 0, or that of the first of several. None if it is not known: a
            stream's state remembers only that some batch had it.
        fault: Its code, if a compiled program found it.
    """

    def __init__(
        self,
        message: str,
        argument: str | None = None,
        row: int | None = None,
        fault: Fault | None = None,
    ) -> None:
        super().__init__(message)
        self.argument = argument
        self.row = row
        self.fault = fault
