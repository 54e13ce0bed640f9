"""A product's part of a model card."""

from pydantic import BaseModel


class CollectionFacts(BaseModel):
    """The counts are of what curation kept."""

    kind: str
    name: str
    trained_on: int
    held_out: int
    licences: dict[str, int] = {}  # the number under each

    @property
    def unlicensed(self) -> int:
        return self.trained_on + self.held_out - sum(self.licences.values())


class Backbone(BaseModel):
    role: str
    name: str
    licence: str | None  # None if txst does not know it


class CardContents(BaseModel):
    collections: list[CollectionFacts] = []
    backbones: list[Backbone] = []
    class_noun: str = "class"
    per_class: dict[str, dict[str, float | None]] = {}
    limits: list[str] = []
