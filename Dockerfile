# Sandboxed grading for macOS and Windows: see docs/instructors.md.
FROM python:3.12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends libseccomp2 fonts-noto-cjk fonts-noto-color-emoji \
    && rm -rf /var/lib/apt/lists/*
COPY . /tmp/cnnlab
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode --torch-backend cpu /tmp/cnnlab \
    && rm -rf /tmp/cnnlab
ENV CNNLAB_DATA=/course/.cnnlab/data
WORKDIR /course
ENTRYPOINT ["cnnlab"]
