"""Errors of real numbers."""
