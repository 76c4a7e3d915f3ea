"""The normal equation's solution is where the gradient of the mean squared error vanishes."""

import jax
import jax.numpy as jnp
import numpy as np
from sklearn import datasets

import jaxmetrics as jm

jax.config.update("jax_enable_x64", True)

x, y = datasets.load_diabetes(return_X_y=True)
x = jnp.asarray(np.c_[x, np.ones(len(x))])
solution = jnp.linalg.solve(x.T @ x, x.T @ y)
loss_and_slope = jax.value_and_grad(lambda w: jm.mean_squared_error(y, x @ w))

for name, w in ("zero weights", jnp.zeros_like(solution)), ("the solution", solution):
    loss, slope = loss_and_slope(w)
    print(f"At {name}: MSE {loss:9.2f}, largest entry of the gradient {abs(slope).max():.1e}")
assert abs(slope).max() < 1e-9
