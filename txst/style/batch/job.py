"""What `txst stylize` is asked to do, in a form that a pipeline's tasks can be given, and that job with its model."""

import base64
import json
import os
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

from PIL import Image

from txst.errors import UserError
from txst.ops.checksums import sha256_of
from txst.style.batch import places
from txst.style.batch.manifest import Row
from txst.style.images import allow_large_images, read_image
from txst.style.inference.controls import Controls
from txst.style.inference.stylizer import EngineName, Stylizer
from txst.support.records import digest


@dataclass(frozen=True)
class Job:
    """Its files and folders are addresses, from `places.address_of`."""

    inputs: list[str]
    out: str
    model: str
    styles: list[str]
    paintings: list[tuple[str, float]] = field(default_factory=list)  # each with its weight
    masks: list[tuple[str, str]] = field(default_factory=list)  # each with its own prompt, or none
    options: dict[str, Any] = field(default_factory=dict)  # of `Controls`
    engine: EngineName = "auto"
    overwrite: bool = False
    copies: dict[str, str] = field(default_factory=dict)  # where a cluster's tasks find the paintings and masks

    @property
    def prompt_files(self) -> list[str]:
        return [address for address, _ in (*self.paintings, *self.masks)]

    def covers(self, row: Row) -> bool:
        """A manifest may also have the rows of other commands that painted into its folder."""
        separator = "/" if places.is_bucket(row.input) else os.sep
        return not self._roots.isdisjoint(accumulate(row.input.split(separator), lambda *parts: separator.join(parts)))

    @cached_property
    def _roots(self) -> set[str]:
        return {address.rstrip(os.sep) for address in self.inputs}

    def encoded(self) -> str:
        """In base64, because Kubernetes would expand $(NAME) in a prompt, and kfp's local runner replace python3."""
        return base64.b64encode(json.dumps(asdict(self)).encode()).decode()

    @classmethod
    def decoded(cls, text: str) -> Self:
        return cls(**json.loads(base64.b64decode(text)))


class LoadedJob:
    """`config_hash` stands for all that decides a picture, apart from its photo."""

    def __init__(self, job: Job) -> None:
        allow_large_images()
        self.job, hashes = job, []

        def picture(address: str, kind: str, **options: Any) -> Image.Image:
            if places.size(place := job.copies.get(address, address)) is None:
                raise UserError(f"There is no {places.shown(address)}, which was given as a {kind}.")
            with places.fetched(place) as path:
                hashes.append(sha256_of(path))
                return read_image(path, **options)

        paintings = [(picture(address, "painting", short_side=1024), weight) for address, weight in job.paintings]
        masks = [(picture(address, "mask", keep_alpha=True), text) for address, text in job.masks]
        self.stylizer = Stylizer.load(job.model, job.engine)
        self.controls = self.stylizer.controls(
            job.styles,
            paintings,
            mask=next((image for image, text in masks if not text), None),
            regions=[(image, text) for image, text in masks if text],
            **job.options,
        )
        self.remarks = self.stylizer.remarks([*job.styles, *(text for _, text in masks if text)])
        self.remarks += self.controls.remarks
        model = self.stylizer.provenance.checksum or _unregistered(job.model, self.stylizer.version)
        beside_files = [detail for _, detail in (*job.paintings, *job.masks)]
        # Options at their defaults are left out, so that a new one in a later release makes nothing stale.
        defaults = {option.name: option.default for option in fields(Controls)}
        self._options = {name: value for name, value in job.options.items() if value != defaults[name]}
        self.config_hash = digest([model, job.engine, job.styles, hashes, beside_files, self._options])

    def hash_for(self, row: Row) -> str:
        return digest([self.config_hash, os.path.basename(row.input), row.input_bytes, row.input_modified])

    def columns(self) -> dict[str, Any]:
        """The manifest's, for a picture of this job."""
        job, made_by = self.job, self.stylizer.provenance
        prompts = [*job.styles, *(f"{address}:{weight:g}" for address, weight in job.paintings)]
        options = [f"{name}={value}" for name, value in self._options.items()]
        options += [f"engine={job.engine}", *(f"mask={address}" for address, text in job.masks if not text)]
        return {
            "model": made_by.model or job.model,
            "version": str(self.stylizer.version or ""),
            "prompt": " | ".join([*prompts, *(f"{address}={text}" for address, text in job.masks if text)]),
            "options": " ".join(options),
        }


def _unregistered(model: str, version: int | None) -> object:
    """What tells a model that has no checksum from another: its files' sizes and times, or else its URI."""
    if not os.path.isdir(model):
        return [model.partition("@")[0].removesuffix(f"/{version}"), version]
    files = sorted(path for path in Path(model).rglob("*") if path.is_file())
    return [(path.relative_to(model), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
