"""Fetch CIFAR-10, MNIST and FashionMNIST into the cache. Takes the arguments of `cnnlab data`."""

import subprocess
import sys

if __name__ == "__main__":
    sys.exit(subprocess.call([sys.executable, "-m", "cnnlab", "data", *sys.argv[1:]]))
