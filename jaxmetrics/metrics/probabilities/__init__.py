"""Scoring rules and calibration."""
