"""The image data sets: one cache on disk, tensors in memory, and augmentation by the batch."""
