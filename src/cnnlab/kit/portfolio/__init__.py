"""What mnist_pipeline leaves on disk: its best checkpoint, and a repository made of its code."""
