"""The model as MLflow loads and serves it. MLflow runs this file as a script, beside a copy of the package."""

import base64
import io
from typing import Any

import pandas as pd
from mlflow.exceptions import BAD_REQUEST, MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel
from PIL import Image

from txst.errors import UserError
from txst.style.images import MAX_PIXELS as MAX_READ_PIXELS
from txst.style.images import ImageError, open_image
from txst.style.inference.stylizer import MAX_PIXELS, Stylizer

MAX_ROWS = 64


class StylizerModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self.stylizer = Stylizer.load(context.artifacts["model"])

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # MLflow would read hints as a schema
        """Each row gives `image` (a PNG's bytes) and `version`, and from an open or withdrawn model `remarks`."""
        if not 0 < len(model_input) <= MAX_ROWS:
            raise self._refusal(f"A request has 1 to {MAX_ROWS} rows, not {len(model_input)}.")
        pictures, remarks = [], []
        for number, row in enumerate(model_input.to_dict("records"), start=1):
            given = {name: value for name, value in row.items() if pd.notna(value)}
            try:
                pictures.append(self._paint(given))
                lines = self.stylizer.withdrawal, *self.stylizer.remarks(given.get("style"))
                remarks.append("\n".join(filter(None, lines)))
            except UserError as error:
                raise self._refusal(f"Row {number}: {error}") from None
        reply = pd.DataFrame({"image": pictures, "version": self.stylizer.version or 0})
        return reply.assign(remarks=remarks) if self.stylizer.info.open or self.stylizer.withdrawal else reply

    def _paint(self, row: dict[str, Any]) -> bytes:
        if not float(seed := row.get("seed", 0)).is_integer():
            raise UserError(f"The seed must be a whole number, not {seed}.")
        photo = _opened(row, "image", MAX_PIXELS)
        painting = _opened(row, "style_image", MAX_READ_PIXELS) if "style_image" in row else None
        picture = self.stylizer.paint(
            photo,
            self.stylizer.embed(row.get("style"), painting, warn=False),
            strength=row.get("strength", 1.0),
            seed=int(seed),
            brush=row.get("brush"),
        )
        picture.save(buffer := io.BytesIO(), "PNG", compress_level=1)  # the default takes longer than painting
        return buffer.getvalue()

    def _refusal(self, cause: str) -> MlflowException:
        # For any other exception, MLflow's server would reply with the traceback.
        return MlflowException(f"{cause} (version {self.stylizer.version})", BAD_REQUEST)


def _opened(row: dict[str, Any], column: str, max_pixels: int) -> Image.Image:
    try:
        content = row.get(column, b"")
        file = io.BytesIO(base64.b64decode(content) if isinstance(content, str) else content)
        return open_image(file, max_pixels=max_pixels)
    except (ImageError, ValueError) as error:
        raise UserError(f"{column}: {error}. Send the file's bytes, as base64 in JSON.") from error


set_model(StylizerModel())
