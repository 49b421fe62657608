"""What students get in their handout. Nothing here imports the instructor's side."""
