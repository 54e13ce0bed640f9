format: 1
pipeline: toy
seed: 0
shrinkage: 0

gate:
  max_error: 2
  confidence: 0.95
  require_approval: false

registry:
  model: toy
