import itertools
import json

from txst.serving.service import Asked, Service


class ToyService(Service):
    """Says whether it was trained on a phrase."""

    inputs, outputs, example = {"phrase": "BYTES"}, {"knows": "BOOL"}, {"phrase": "hello"}

    def __init__(self, folder, version, limits):
        self.model = json.loads(path.read_bytes()) if (path := folder / "phrases.json").exists() else {}
        self.calls = itertools.count(1)

    @staticmethod
    def check(rows, limits):
        return [row["phrase"] for row in rows]

    def asked(self, checked):
        return Asked([], checked)

    def answer(self, checked):
        if (every := self.model.get("fails_every")) and next(self.calls) % every == 0:
            raise RuntimeError("a fault that the gate cannot see")
        return [{"knows": phrase in self.model.get("phrases", ())} for phrase in checked]

    @staticmethod
    def add_routes(app):
        pass
