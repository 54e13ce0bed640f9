PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
WORKERS ?= 2
MARKS ?= not cluster and not kubeflow and not releases
PYTEST := "$(BIN)/pytest" -n $(WORKERS) --dist loadfile --no-loadscope-reorder
INSTALL := "$(BIN)/uv" pip install --quiet --python "$(BIN)/python"
CPU_TORCH = $(shell sed -nE 's/^(torch(vision)?==[0-9.]+)$$/\1+cpu/p' requirements.lock)
# Each of these files says that .venv has what one kind of use needs.
FOR_STYLE := .venv/installed-for-style
FOR_DUBBING := .venv/installed-for-dubbing
INSTALLED := .venv/installed
export UV_COMPILE_BYTECODE := 1

.PHONY: run dub gpu test test-cluster test-kubeflow test-releases lint install lock

run: $(FOR_STYLE) ## Train on the sample, promote the model and paint a photo
	test -d sample || "$(BIN)/txst" init sample --sample
	cd sample && "$(BIN)/txst" run
	cd sample && "$(BIN)/txst" stylize astronaut.png -o reports/astronaut.jpg --style "a pencil drawing" --overwrite
	@echo "Open sample/reports/astronaut.jpg and sample/reports/report.html"

dub: $(FOR_DUBBING) ## The same for the dubbing pipeline
	test -d sample-dubbing || "$(BIN)/txst" init sample-dubbing --pipeline dubbing --sample
	cd sample-dubbing && "$(BIN)/txst" run
	cd sample-dubbing && "$(BIN)/txst" dub translate scene.srt -o reports/scene.es.srt --overwrite
	@echo "Open sample-dubbing/reports/scene.es.srt and sample-dubbing/reports/report.html"

gpu: $(INSTALLED) ## Train, resume, evaluate and paint on a GPU, and print its figures
	"$(BIN)/python" benchmarks/gpu.py

test: $(INSTALLED)
	$(PYTEST) -m "$(MARKS)"

test-cluster: $(INSTALLED) ## Needs the servers that CONTRIBUTING.md lists
	$(PYTEST) -m "cluster or kubeflow"

test-kubeflow: $(INSTALLED) ## Against Kubeflow's own programs, as root, in a network that has only loopback
	unshare --net sh -c 'ip link set lo up && "$(BIN)/pytest" -x -m kubeflow tests/ops/kubeflow/real'

test-releases: $(INSTALLED) ## Open what each earlier release stored, and use all that it promised
	$(PYTEST) --dist worksteal tests/releases

lint: $(INSTALLED)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

install: $(INSTALLED) ## Everything, with the cloud remotes and the tools for development

$(FOR_STYLE): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "txst needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x "$(BIN)/uv" || { $(PYTHON) -m venv .venv && "$(BIN)/pip" install --quiet "$$(grep '^uv==' requirements.lock)"; }
	@[ "$$(uname)" != Linux ] || command -v nvidia-smi >/dev/null || $(INSTALL) --no-deps $(CPU_TORCH) 2>/dev/null || { \
		echo "This machine has no GPU, but your package index has no CPU build of torch, so CUDA's libraries (about 4 GB) come with it."; \
		echo "To take torch from PyTorch's own index instead, stop this and run make again with UV_TORCH_BACKEND=cpu set."; }
	$(INSTALL) --constraints requirements.lock -e .
	touch $@

$(FOR_DUBBING): $(FOR_STYLE)
	$(INSTALL) --constraints requirements.lock -e '.[dubbing]'
	touch $@

$(INSTALLED): $(FOR_STYLE)
	$(INSTALL) --constraints requirements.lock -e '.[clouds,dev,dubbing,video]'
	touch $@

lock: ## After changing the dependencies in pyproject.toml
	"$(BIN)/uv" pip compile pyproject.toml --extra clouds --extra dev --extra dubbing --extra video --universal --python-version 3.11 --no-annotate --no-header --quiet -o requirements.lock
	"$(BIN)/uv" pip compile deploy/serving/requirements.in -c requirements.lock --universal --python-version 3.11 --no-annotate --no-header --quiet -o deploy/serving/requirements.lock
