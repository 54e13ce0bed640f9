"""A named component for each stage. They are written from DVC's graph, so that nothing else states the stages."""

import importlib.util
import keyword
import re
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from txst.ops.kubeflow.artifacts import OUTPUTS, StageCard

# kfp builds a component from a function's source, and runs nothing else on a laptop.
SOURCE = """
from kfp.dsl import HTML, Artifact, ClassificationMetrics, Dataset, Input, Metrics, Model, Output


def {name}({parameters}) -> None:
    {description!r}
    import txst.tasks

    txst.tasks.named_stage(run, {stage!r}, [{inputs}], dict({outputs}))
"""
_RESERVED = ("run", "lock", "txst", "dict", *OUTPUTS.values())


def identifier(stage: str) -> str:
    """`curate@kind` gives `curate_kind`."""
    name = re.sub("[^a-z0-9]+", "_", stage.lower()).strip("_")
    return name if name.isidentifier() and not keyword.iskeyword(name) and name not in _RESERVED else f"stage_{name}"


def input_names(needs: Collection[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for need in needs:
        name = identifier(need)
        names[need] = f"{name}_{len(names)}" if name in names.values() else name
    return names


def stage_component(
    stage: str, needs: Mapping[str, StageCard], card: StageCard, as_component: Callable[[Callable[..., None]], Any]
) -> Any:
    """Its inputs are `run`, and an artifact from each of `needs`."""
    inputs = input_names(needs)
    parameters = [f"{inputs[need]}: Input[{upstream.carrier[1]}]" for need, upstream in needs.items()]
    parameters += [f"{name}: Output[{kind}]" for name, kind in card.outputs.items()]
    source = SOURCE.format(
        name=identifier(stage),
        parameters=", ".join(["run: str", *parameters]),
        description=card.description or f"Bring the stage {stage} of dvc.yaml up to date.",
        stage=stage,
        inputs=", ".join(inputs.values()),
        outputs=", ".join(f"{name}={name}" for name in card.outputs),
    )
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "component.py").write_text(source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location("component", path)
        assert spec and spec.loader
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return as_component(getattr(module, identifier(stage)))
