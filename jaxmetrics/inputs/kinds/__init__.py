"""What each family of metrics takes. kind.py has the base class, and the steps of a new kind."""
