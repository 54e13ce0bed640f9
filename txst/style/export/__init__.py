"""Writing a trained model as ONNX, and packaging it for MLflow."""
