"""From folders of paintings and photos to a promoted model."""

from kfp import dsl
from kfp.dsl.base_component import BaseComponent

from components.tasks import dvc_stage, promote, register


def build(graph: dict[str, list[str]], until: str | None = None) -> BaseComponent:
    """`graph` maps each DVC stage to those it needs, upstream first."""
    checks = {stage for stage in graph if stage.startswith("validate")}

    @dsl.pipeline(name="txst-retrain")
    def retrain() -> None:
        tasks: dict[str, dsl.PipelineTask] = {}
        for stage, upstream in graph.items():
            # Nothing trains until all the data has passed, though DVC ties stage1 to the photos alone.
            waits_for = {*upstream, *checks} if checks.intersection(upstream) else upstream
            tasks[stage] = dvc_stage(stage=stage).after(*(tasks[name] for name in sorted(waits_for)))
        if until in (None, "register", "promote"):
            tasks["register"] = register().after(tasks["evaluate"])
        if until in (None, "promote"):
            tasks["promote"] = promote(version=tasks["register"].output)
        for name, task in tasks.items():
            # Kubeflow's cache sees only arguments. DVC sees data, settings and code, so it decides.
            task.set_display_name(name).set_caching_options(False)

    return retrain
