"""Run in a bare environment: the installed package works, is typed, and names its extras."""

from pathlib import Path

import jax.numpy as jnp

import jaxmetrics as jm

package = Path(jm.__file__).parent
assert "site-packages" in package.parts and (package / "py.typed").exists()
assert jm.roc_auc_score([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9]) == 0.75
assert jm.stream(jm.mean_absolute_error).update(jnp.zeros(2), jnp.ones(2)).compute() == 1
for module, extra in ("plot", "plot"), ("nnx", "flax"):
    try:
        getattr(jm, module)
    except ImportError as error:
        assert f"jaxmetrics[{extra}]" in str(error)
    else:
        raise AssertionError(f"jaxmetrics.{module} loaded without its extra.")
