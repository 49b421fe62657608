#!/usr/bin/env bash
# Gradescope runs this once, as root, to build the autograder's image.
set -euo pipefail
apt-get update -qq
apt-get install -y -qq libseccomp2 python3-pip
python3 -m pip install --target /opt/uv uv
# Under /opt, as the unprivileged user who runs student code must be able to read Python.
export UV_PYTHON_INSTALL_DIR=/opt/python UV_NO_CACHE=1
/opt/uv/bin/uv venv --python 3.12 /opt/cnnlab
/opt/uv/bin/uv pip install --python /opt/cnnlab --torch-backend cpu --compile-bytecode \
    --requirement "$(dirname "$0")/requirements.txt"
