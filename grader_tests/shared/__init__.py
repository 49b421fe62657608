"""Checks that several assignments need."""
