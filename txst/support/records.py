"""The base of stored records that list a model's classes, and hashing of JSON content."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict

# The platform speaks of classes, which in the style product are its styles. Format 1 stores them under these keys.
STORED_KEYS = {"classes": "styles", "per_class": "per_style"}


class Record(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: STORED_KEYS.get(name, name), serialize_by_alias=True, validate_by_name=True
    )


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:24]
