"""`POST /v1/feedback`. It takes no place in the queue, so a flood of ratings cannot keep a picture waiting."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from txst.errors import UserError
from txst.serving.record.layout import Rating
from txst.serving.record.recent import RecordUnreadable
from txst.serving.record.recorder import Recorder
from txst.serving.uploads import content_of
from txst.support.request_ids import ID_PATTERN
from txst.support.rows import faults_of

PATH = "/v1/feedback"
MAX_BYTES, UPLOAD_SECONDS = 1000, 5
RATINGS_A_SECOND, BURST = 20, 200  # for each replica
EXAMPLE = '{"id": "THE REPLY\'S X-Request-ID", "rating": "good"}'

router = APIRouter(tags=["Feedback"])


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: Annotated[str, Field(pattern=f"^{ID_PATTERN}$", description="The X-Request-ID of the reply that is rated.")]
    rating: Rating


class TokenBucket:
    def __init__(self) -> None:
        self._tokens, self._filled = float(BURST), time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._tokens, self._filled = min(BURST, self._tokens + (now - self._filled) * RATINGS_A_SECOND), now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


_BODY = {"required": True, "content": {"application/json": {"schema": Feedback.model_json_schema()}}}


@router.post(PATH, openapi_extra={"requestBody": _BODY})
async def feedback(request: Request) -> dict[str, str | int | None]:
    """Rates a request of the last hour, once. Repeating the same rating changes nothing."""
    recorder: Recorder = request.app.state.recorder
    if not request.app.state.ratings_allowed.take():
        raise HTTPException(429, f"The server takes {RATINGS_A_SECOND} ratings a second. Try again in a moment.")
    given = await _parsed(request)
    try:
        entry = await recorder.recent.find(given.id)
    except RecordUnreadable:
        raise HTTPException(503, "The record cannot be read, so that request cannot be found. Try later.") from None
    if entry is None:
        where = "" if recorder.record else " by this replica, which has no record to share with others"
        raise HTTPException(404, f'No request "{given.id}" got a result in the last hour{where}. Send {EXAMPLE}.')
    if "rating" not in entry:
        recorder.add_rating({**entry, "rating": given.rating})
    elif entry["rating"] != given.rating:
        raise HTTPException(409, f"That request is already rated {entry['rating']}, and takes only one rating.")
    return {"id": given.id, "rating": given.rating, "version": entry["version"]}


async def _parsed(request: Request) -> Feedback:
    body = b""
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in content_of(request, MAX_BYTES):
                if len(body := body + chunk) > MAX_BYTES:
                    raise HTTPException(413, f"A rating may have {MAX_BYTES:,} bytes. Send {EXAMPLE}.")
        return Feedback.model_validate_json(body)
    except TimeoutError:
        raise HTTPException(408, f"The rating took over {UPLOAD_SECONDS} seconds to arrive.") from None
    except ValidationError as error:
        raise UserError(f"{faults_of(error.errors(include_input=False))} Send {EXAMPLE}.") from None
