"""A training history: one list for each key, with one number for each epoch."""

from collections.abc import Mapping, Sequence

History = Mapping[str, Sequence[float]]
HISTORY_KEYS = ("train_loss", "train_acc", "val_loss", "val_acc")
