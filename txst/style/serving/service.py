"""A loaded style model, and the routes that paint with it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal, cast

from fastapi import APIRouter, Depends, FastAPI, File, Form, Request, Response, UploadFile
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BeforeValidator
from starlette.concurrency import run_in_threadpool

from txst.errors import UserError
from txst.ops.processes import release_large_blocks_when_freed
from txst.serving.forms import Filled, only_its_own_fields
from txst.serving.service import Asked, Limits, Role, Service
from txst.serving.work import answered, version_for, worked
from txst.style.images import jpeg_bytes, read_image
from txst.style.inference import rows
from txst.style.inference.controls import MAX_REGIONS
from txst.style.inference.stylizer import Stylizer, check_prompts, start_engine
from txst.style.inference.tuned import TunedEngine
from txst.style.prompts.names import NameReader, StyleFinder
from txst.style.prompts.weights import MAX_PROMPT_CHARACTERS
from txst.style.provenance import Provenance
from txst.support.rows import Row

OrBoolean = BeforeValidator(lambda share: {"true": 1, "false": 0}.get(str(share).lower(), share))

PAGE = Path(__file__).with_name("page")
PAGE_POLICY = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'"
THUMBNAIL_SIDE = 192
CACHED_THUMBNAILS = 2000
CACHED_NAMES = 512

router = APIRouter(prefix="/v1", tags=["Painting"])


class StyleService(Service):
    inputs = MappingProxyType(
        {"image": "FILE", "style": "BYTES", "style_image": "FILE", "strength": "FP64", "seed": "INT64", "brush": "FP64"}
        | {"keep_colours": "FP64", "mask": "FILE", "spare_faces": "BOOL"}
    )
    outputs = MappingProxyType({"image": "FILE", "version": "INT64", "remarks": "BYTES"})

    def __init__(self, folder: Path, version: int | None, limits: Limits) -> None:
        stamped = Provenance.of_model(folder)
        provenance = stamped if stamped.model else replace(stamped, version=version)
        self.stylizer = stylizer = Stylizer(start_engine(folder), version, provenance)
        styles = stylizer.info.styles
        self._named = lru_cache(CACHED_NAMES)(
            NameReader(styles).named if stylizer.info.open else StyleFinder(styles).find
        )
        self.sample = read_image(PAGE / "sample.jpg", short_side=THUMBNAIL_SIDE)
        self.thumbnail = lru_cache(CACHED_THUMBNAILS)(self._thumbnail)
        self._workers = limits.workers
        if isinstance(stylizer.engine, TunedEngine):
            stylizer.engine.releases_memory = True
        check_prompts(stylizer, self.sample)
        self.thumbnail(0)

    def scale_up(self) -> None:
        release_large_blocks_when_freed()
        if isinstance(self.stylizer.engine, TunedEngine):
            self.stylizer.engine.share_cores(self._workers)
            self.stylizer.engine.releases_memory = False

    def registered_as(self, name: str) -> None:
        if not self.stylizer.provenance.model:  # an earlier release did not write it into the version's files
            self.stylizer.provenance = replace(self.stylizer.provenance, model=name)

    def withdraw(self, warning: str) -> None:
        self.stylizer.withdrawal = warning

    @staticmethod
    def check(request_rows: Sequence[Row], limits: Limits) -> Sequence[rows.Job]:
        return rows.jobs_of(request_rows, limits.max_pixels)

    @staticmethod
    def pixels(checked: Sequence[rows.Job]) -> int:
        return round(sum(job.pixels for job in checked))

    def asked(self, checked: Sequence[rows.Job]) -> Asked:
        """A text counts as the trained styles that the model takes it for, and else as free text."""
        styles, prompts = [], []
        for job in checked:
            texts = [*self.stylizer.weights_of(job.styles), *self.stylizer.weights_of([own for _, own in job.regions])]
            for text in texts[: rows.MAX_PROMPTS]:
                try:
                    places = self._named(text) if len(text) <= MAX_PROMPT_CHARACTERS else []
                except UserError:
                    places = []
                styles += [self.stylizer.info.styles[place].name for place in places]
                prompts += [] if places else [text]
        return Asked(list(dict.fromkeys(styles)), prompts)

    @property
    def example(self) -> Row:
        return {"image": jpeg_bytes(self.sample.resize((32, 32))), "style": self.stylizer.styles[0]}

    def answer(self, checked: Sequence[rows.Job]) -> list[Row]:
        return rows.painted_rows(self.stylizer, checked)

    @staticmethod
    def add_routes(app: FastAPI) -> None:
        app.include_router(router)
        app.mount("/page", StaticFiles(directory=PAGE))

        @app.get("/", include_in_schema=False)
        async def page() -> FileResponse:
            return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})

    def _thumbnail(self, place: int) -> bytes:
        return jpeg_bytes(self.stylizer.paint(self.sample, self.stylizer.info.embedding(place)), quality=80)


@router.post(
    "/stylize",
    dependencies=[Depends(only_its_own_fields)],
    response_class=Response,
    responses={200: {"content": {"image/*": {}}}},
)
async def stylize(
    request: Request,
    image: UploadFile,
    style: Annotated[list[str] | None, Filled, Form(description="TEXT or TEXT:WEIGHT. Repeat it to blend.")] = None,
    style_weight: Annotated[
        list[float] | None, Filled, Form(description="One for each style, whose text is then taken as it is.")
    ] = None,
    style_image: Annotated[list[UploadFile] | None, Filled, File()] = None,
    style_image_weight: Annotated[list[float] | None, Filled, Form(description="One for each style_image.")] = None,
    strength: Annotated[float, Form(ge=0, le=1)] = 1.0,
    seed: Annotated[int, Form(ge=0)] = 0,
    brush: Annotated[float | None, Form(ge=0.5, le=64)] = None,
    keep_colours: Annotated[float, Form(ge=0, le=1, description="1 keeps the photo's colours."), OrBoolean] = 0.0,
    spare_faces: Annotated[bool, Form()] = False,
    mask: Annotated[UploadFile | None, File(description="White is painted, and black is left.")] = None,
    region: Annotated[list[UploadFile] | None, Filled, File(description="A mask with its own prompt.")] = None,
    region_style: Annotated[list[str] | None, Filled, Form(description="One for each region.")] = None,
    format: Annotated[Literal["jpeg", "png", "webp"] | None, Form(description="By default, like the photo's.")] = None,
    role: Annotated[Role, Form()] = "champion",
) -> Response:
    """Returns the picture. `X-Txst-Version` has the version, and `X-Txst-Remarks` any remarks as a JSON list.

    `X-Request-ID` is the id to rate it by. Send `X-Txst-Caller`, any text, to stay on one side of a canary.
    """
    limit, files = request.app.state.limits.max_pixels, [file for file in style_image or () if file.size]
    if len(weights := style_image_weight or [1.0] * len(files)) != len(files):
        raise UserError("Give one style_image_weight for each style_image, or none.")
    texts = style or []
    if style_weight and len(style_weight) != len(texts):
        raise UserError("Give one style_weight for each style, or none.")
    masks = [file for file in region or () if file.size]
    if not len(masks) == len(region_style or ()) <= MAX_REGIONS:
        raise UserError(f"Give one region_style for each region, and at most {MAX_REGIONS} regions.")
    weighted = dict.fromkeys(texts, 0.0)
    for text, weight in zip(texts, style_weight or (), strict=False):
        weighted[text] += weight

    def checked() -> rows.Job:
        photo = rows.opened(image.file.read(), "image", limit)
        paintings = [rows.opened(file.file.read(), f"style_image {file.filename!s:.80}", limit) for file in files]
        prompts = weighted if style_weight else texts, [*zip(paintings, weights, strict=True)]
        where = rows.opened(mask.file.read(), "mask", limit) if mask and mask.size else None
        regions = [
            *zip((rows.opened(file.file.read(), "region", limit) for file in masks), region_style or (), strict=True)
        ]
        options = {"strength": strength, "seed": seed, "brush": brush}
        options |= {"keep_colours": keep_colours, "spare_faces": spare_faces}
        return rows.within_limit([rows.Job(photo, *prompts, options, where, regions)], limit)[0]

    job, service = await run_in_threadpool(checked), await _service(request, role)
    is_lossless = job.photo.format in ("PNG", "GIF", "BMP", "TIFF") or job.photo.has_transparency_data
    keeps_format = job.frames or job.photo.format == "WEBP"
    kind = format or (str(job.photo.format).lower() if keeps_format else "png" if is_lossless else "jpeg")
    picture, remarks = await answered(request, service, [job], lambda: job.paint(service.stylizer, kind.upper()))
    return Response(picture, 200, {"X-Txst-Remarks": json.dumps(remarks[:3])} if remarks else {}, f"image/{kind}")


@router.get("/styles")
async def styles(request: Request, role: Role = "champion") -> dict[str, Any]:
    """The trained styles, and whether other texts are taken too."""
    stylizer = (await _service(request, role)).stylizer
    listed = [style.model_dump() for style in stylizer.info.styles]
    return {"version": stylizer.version, "free_text": stylizer.info.takes_free_text, "styles": listed}


@router.get("/styles/thumbnail", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
async def thumbnail(request: Request, name: str, role: Role = "champion") -> Response:
    """A sample photo in that trained style."""
    service = await _service(request, role)
    if name not in (names := service.stylizer.styles):
        raise UserError(f'There is no trained style "{name}". See /v1/styles.')
    return Response(await worked(request, lambda: service.thumbnail(names.index(name))), media_type="image/jpeg")


async def _service(request: Request, role: Role) -> StyleService:
    return cast(StyleService, (await version_for(request, role)).service)
