"""A compiled pipeline's components, each as a file that another pipeline can load."""

from pathlib import Path

from ruamel.yaml import YAML

from txst.ops.workspace.yaml_files import write_yaml

KEPT = ("image", "command", "args")


def write_components(pipeline: Path, folder: Path) -> list[Path]:
    """Each holds the image. The environment, resources, secrets and volumes are a task's, so it has none."""
    spec, _ = YAML(typ="safe").load_all(pipeline.read_text(encoding="utf-8"))
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for key, component in spec["components"].items():
        if not (label := component.get("executorLabel")):
            continue
        name, executor = key.removeprefix("comp-"), spec["deploymentSpec"]["executors"][label]
        # kfp cannot compile a loaded component that has an environment.
        executor = {"container": {key: value for key, value in executor["container"].items() if key in KEPT}}
        inputs = component.get("inputDefinitions", {})
        passed = {
            "parameters": {given: {"componentInputParameter": given} for given in inputs.get("parameters", ())},
            "artifacts": {given: {"componentInputArtifact": given} for given in inputs.get("artifacts", ())},
        }
        task = {"componentRef": {"name": key}, "taskInfo": {"name": name}, "inputs": passed}
        alone = {
            "components": {key: component},
            "deploymentSpec": {"executors": {label: executor}},
            "pipelineInfo": {"name": name},
            "root": {"dag": {"tasks": {name: task}}, "inputDefinitions": inputs},
            **{version: spec[version] for version in ("schemaVersion", "sdkVersion")},
        }
        write_yaml(path := folder / f"{name}.yaml", alone)
        written.append(path)
    return written
