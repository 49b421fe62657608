"""Hidden checks: one module for each assignment, and `shared` for those that several need."""
