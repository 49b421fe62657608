"""The bare forward passes of SmallCNN: one process a core, channels-last, batches of 32.

`measure` gives the seconds for 10,000 images a student, with every core busy and no start-up.
"""

import multiprocessing
import time

import torch

from benchmarks.conventional import small_cnn
from cnnlab.grading.pool import default_jobs
from cnnlab.kit.data.images import load
from cnnlab.kit.speed import reuse_freed_memory

STUDENTS_A_CORE = 3


def seconds_a_student(_: int) -> float:
    torch.set_num_threads(1)
    images = (load("cifar10", "test").images / 255).contiguous(memory_format=torch.channels_last)
    reuse_freed_memory()  # as the grader does
    model = small_cnn().eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    with torch.inference_mode():
        model(images[:32])
        start = time.perf_counter()
        for batch in images.split(32) * STUDENTS_A_CORE:
            model(batch)
    return (time.perf_counter() - start) / STUDENTS_A_CORE


def measure() -> float:
    cores = default_jobs()
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        return sum(pool.map(seconds_a_student, range(cores))) / cores**2
