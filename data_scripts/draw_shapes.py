"""Draw the pictures and CSV files of shapes_mock into a folder, as `cnnlab release` does."""

import argparse
import sys
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets shapes/, train.csv and test.csv")
    folder = parser.parse_args().folder

    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from grader_tests.shapes_mock import make_assets

    try:
        make_assets(folder)
    except OSError as error:
        sys.exit(f"Cannot write to {folder}: {error.strerror}.")
    print(f"Drew the shapes into {folder}.")
