"""What must hold around every call into JAX: no debugging guard trips, and no fork hangs."""

import os

import jax

from jaxmetrics.statistics.base import Function, PyTree

_DEBUGGING_GUARDS = (
    jax.debug_nans,
    jax.debug_infs,
    jax.transfer_guard_host_to_device,
    jax.transfer_guard_device_to_device,
)
_is_forked = False


def unguarded(fn: Function, *args: PyTree) -> PyTree:
    """Call `fn` past JAX's debugging guards, which are meant for the caller's own code.

    Host arguments are moved on purpose, and NaN and infinity mark padding and undefined results.
    """
    require_not_forked()
    for guard in _DEBUGGING_GUARDS:
        if guard.value:
            with jax.debug_nans(False), jax.debug_infs(False), jax.transfer_guard("allow"):
                return fn(*args)
    return fn(*args)


def require_not_forked() -> None:
    if _is_forked:
        raise RuntimeError(
            "This process was forked after JAX had started, so JAX would hang in it. Start "
            'processes with the "spawn" method, as by multiprocessing.get_context("spawn").'
        )


def _notice_fork() -> None:
    """JAX refuses a change to its number of CPU devices exactly if it has started."""
    global _is_forked
    devices = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", abs(devices) + 1)
    except RuntimeError:
        _is_forked = True
    else:
        jax.config.update("jax_num_cpu_devices", devices)


if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(after_in_child=_notice_fork)
