"""A page and a PDF for each student."""
