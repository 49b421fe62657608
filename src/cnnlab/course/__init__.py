"""What a course folder holds: its layout, settings, assignments and results."""
