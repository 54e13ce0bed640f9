# The image that each Kubeflow task runs in.
#   In the txst repository:  docker build -t txst .
#   In a workspace:          docker build -t txst --build-arg TXST=git+https://YOUR_HOST/txst.git .
ARG BASE=python:3.11-slim
FROM ${BASE}

RUN apt-get update && apt-get install -y --no-install-recommends git g++ && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /opt/txst
ENV PATH=/opt/txst/bin:$PATH

COPY requirements.lock /tmp/
RUN pip install --no-cache-dir --no-deps -r /tmp/requirements.lock

ARG TXST=/src
COPY . /src
RUN pip install --no-cache-dir --no-deps "${TXST}"

RUN useradd --create-home --uid 1000 txst
USER 1000
WORKDIR /home/txst
