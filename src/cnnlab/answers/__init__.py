"""Find a student's answers in whatever was handed in, and the statements that they need."""
