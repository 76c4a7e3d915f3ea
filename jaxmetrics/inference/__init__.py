"""How sure a result is, and whether two models differ."""
