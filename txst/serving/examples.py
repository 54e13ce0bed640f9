"""The bodies and examples of the API's docs, so that "Try it out" works as it stands."""

from typing import Any

from fastapi import FastAPI

from txst.serving.invocations import as_json
from txst.support.rows import Row

FORM = "multipart/form-data"


def show_examples(app: FastAPI, row: Row) -> None:
    """`row` is a valid input for the served model, with only texts and files."""
    document = app.openapi()  # FastAPI caches it, so the changes below are served
    values = {name: as_json(value) for name, value in row.items()}
    tensors = [{"name": name, "shape": [1], "datatype": "BYTES", "data": [value]} for name, value in values.items()]
    bodies = {"invocations": {"dataframe_records": [values]}, "infer": {"inputs": tensors}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if example := bodies.get(path.rpartition("/")[2]):
                content = {"application/json": {"schema": {"type": "object"}, "example": example}}
                operation["requestBody"] = {"required": True, "content": content}
            elif form := operation.get("requestBody", {}).get("content", {}).get(FORM):
                _prefill(document["components"]["schemas"][form["schema"]["$ref"].rpartition("/")[2]], values)
            for parameter in operation.get("parameters", ()):
                if (parameter["in"], parameter["name"]) == ("path", "name"):
                    parameter["example"] = app.state.name


def _prefill(form: dict[str, Any], values: Row) -> None:
    """Swagger UI fills an optional field that has no example with "string" or 0, and sends that."""
    for name, field in form["properties"].items():
        if kinds := field.pop("anyOf", None):
            field |= kinds[0]
            examples = [values[name]] if name in values else []
            field["example"] = examples if field.get("type") == "array" else next(iter(examples), "")
