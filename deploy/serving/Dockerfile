# The image of `txst serve`, with no torch, DVC or Kubeflow:  docker build -f deploy/serving/Dockerfile -t txst-serve .
# In a workspace, add --build-arg TXST= with the path or the URL of a wheel.
ARG BASE=python:3.11-slim
FROM ${BASE} AS build

RUN python3 -m venv /opt/txst
COPY deploy/serving/requirements.lock /tmp/
RUN /opt/txst/bin/pip install --no-cache-dir --no-deps -r /tmp/requirements.lock

ARG TXST=/src
COPY . /src
RUN cd /src && /opt/txst/bin/pip install --no-cache-dir --no-deps "${TXST}"

FROM ${BASE}
COPY --from=build /opt/txst /opt/txst
USER 1000
ENV PATH=/opt/txst/bin:$PATH HOME=/tmp USER=txst
EXPOSE 8000
ENTRYPOINT ["txst", "serve", "--host", "0.0.0.0"]
