from txst.ops.workspace.config import Gate, PipelineParams
from txst.ops.workspace.settings import setting


class GateRules(Gate):
    max_error: float = setting(2, "of the first champion", common=True)


class Params(PipelineParams):
    weight_sections = ("shrinkage",)

    shrinkage: float = setting(0, "of the mean, towards zero", common=True)
    validation: bool = setting(False, "a sweep sets it, to hold out the middle number")
    phrases: tuple[str, ...] = setting((), "that its server knows")
    test_phrases: tuple[str, ...] = setting((), "held out")
    fails_every: int = setting(0, "its server fails one request in this many")
    gate: GateRules = GateRules()

    @classmethod
    def preset(cls, content):
        return {"registry.model": "toy"}
