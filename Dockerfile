# The image that each Kubeflow task runs in. docs/cluster.md has the build arguments.
ARG BASE=python:3.11-slim
FROM ${BASE}

# torch.compile needs the compiler.
RUN apt-get update && apt-get install -y --no-install-recommends git g++ && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /opt/txst && useradd --create-home --uid 1000 txst && chmod 1777 /home/txst
ENV PATH=/opt/txst/bin:$PATH VIRTUAL_ENV=/opt/txst UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1

# cuda is PyPI's torch, which brings CUDA's libraries and also runs without a GPU. cpu is several GB smaller.
# pillow-heif is left out: it is GPL, and only the tests need it.
ARG TORCH=cuda
COPY requirements.lock /tmp/
RUN pip install --no-cache-dir "$(grep '^uv==' /tmp/requirements.lock)" \
    && if [ "$TORCH" = cpu ]; then sed -i -E '/^(nvidia-|cuda-|triton)/d' /tmp/requirements.lock; export UV_TORCH_BACKEND=cpu; fi \
    && sed -i '/^pillow-heif/d' /tmp/requirements.lock \
    && uv pip install --no-deps -r /tmp/requirements.lock

ARG TXST=/src
COPY . /src
RUN uv pip install --no-deps "${TXST}"

USER 1000
# A platform may choose another user, who has no entry in /etc/passwd. torch and DVC then read USER.
ENV HOME=/home/txst USER=txst
WORKDIR /home/txst

# Downloads the weights that params.yaml names, for tasks that cannot reach the model hub.
ARG WEIGHTS=no
RUN if [ "$WEIGHTS" = yes ]; then cd /src && txst doctor weights; fi && chmod -R a+rwX /home/txst
