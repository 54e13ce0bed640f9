from txst.ops.workspace.config import Gate, PipelineParams


class GateRules(Gate):
    max_error: float


class Params(PipelineParams):
    shrinkage: float
    gate: GateRules
