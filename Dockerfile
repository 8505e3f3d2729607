# CPU:  docker build -t evtrackd .
# CUDA: docker build -t evtrackd --build-arg TORCH=cu130 .   (torch's wheels bring the CUDA libraries)
FROM python:3.14-slim
ARG TORCH=cpu

RUN apt-get update && apt-get install -y --no-install-recommends libatomic1 && rm -rf /var/lib/apt/lists/*
RUN python -m venv /opt/evtrackd
ENV PATH=/opt/evtrackd/bin:$PATH
COPY constraints.txt /tmp/
RUN pip install --no-cache-dir -c /tmp/constraints.txt --extra-index-url "https://download.pytorch.org/whl/$TORCH" torch
COPY . /tmp/source
RUN pip install --no-cache-dir -c /tmp/constraints.txt /tmp/source

RUN useradd --system --uid 7346 --groups video --create-home --home-dir /var/lib/evtrackd evtrackd
USER evtrackd
WORKDIR /var/lib/evtrackd
ENV NUMBA_CACHE_DIR=/var/lib/evtrackd/.cache/numba
# Fills the caches, and proves that the image tracks.
RUN evtrackd demo --seconds 1 && mkdir recordings

HEALTHCHECK --interval=10s --timeout=5s --start-period=120s CMD ["evtrackd", "status"]
ENTRYPOINT ["evtrackd"]
CMD ["run"]
