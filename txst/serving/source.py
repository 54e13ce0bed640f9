"""Where the served versions come from: an alias, a version number or a folder, and a copy on disk for an outage."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from txst.errors import UserError
from txst.ops.mlflow import locating
from txst.ops.mlflow.servable import Canary, Listing, canary_of, look_up, parse_uri
from txst.support.files import replacing
from txst.support.records import digest

CACHE_FORMAT = 1


class Wanted(NamedTuple):
    served: Listing
    challenger: Listing | None = None  # if that is another usable version
    canary: tuple[Canary, Listing] | None = None  # if it may be served beside `served`


class Source:
    def __init__(self, uri: str, cache: Path) -> None:
        self.uri, self.is_registry = uri, uri.startswith("models:/")
        self.name, self._alias, _ = parse_uri(uri) if self.is_registry else ("txst", None, None)
        self._tracking_uri = locating.registry_for(uri) if self.is_registry else locating.tracking_uri()
        can_be_down = self.is_registry and not (self._tracking_uri or "").startswith("sqlite:")
        self.last_served = LastServed(cache / digest([self._tracking_uri, uri])) if can_be_down else None

    def look_up(self) -> Wanted:
        if not self.is_registry:
            return Wanted(Listing(self.uri))
        with locating.asking_mlflow(self.uri) as mlflow:
            client = mlflow.MlflowClient(self._tracking_uri, self._tracking_uri)
            served = look_up(client, self.uri)
            if not self._alias:
                return Wanted(served)
            wanted, model = Wanted(served), client.get_registered_model(self.name)
            if (number := model.aliases.get("challenger")) and int(number) != served.number:
                listing = look_up(client, self.uri, int(number))
                wanted = wanted if listing.withdrawn or listing.deleted else wanted._replace(challenger=listing)
            if self._alias == "champion" and (canary := canary_of(model)):
                listing = look_up(client, f"models:/{self.name}@canary", canary.version)
                wanted = wanted if listing.refusal else wanted._replace(canary=(canary, listing))
        return wanted

    def look_up_again(self, listing: Listing) -> Listing:
        """The current listing of a version that the alias has left."""
        with locating.asking_mlflow(self.uri) as mlflow:
            try:
                return look_up(mlflow.MlflowClient(self._tracking_uri, self._tracking_uri), self.uri, listing.number)
            except mlflow.MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                return listing  # it was deleted in MLflow, which must not keep the server from moving on

    def listing_in_outage(self, error: UserError) -> Listing | None:
        """The version that was served last, if `look_up` failed because the registry is down."""
        status = getattr(error.__cause__, "get_http_status_code", lambda: 0)()
        return self.last_served.listing() if self.last_served and status >= 500 else None

    @contextmanager
    def fetched(self, listing: Listing, *, in_outage: bool) -> Iterator[locating.StoredModel]:
        with TemporaryDirectory(prefix="txst-serve-") as download:
            if in_outage and self.last_served:
                listing = listing._replace(files=shutil.copytree(self.last_served.files(listing), f"{download}/model"))
            yield locating.fetch(listing, self._tracking_uri, Path(download))


class LastServed:
    """A copy of the version in service. Replicas may share it: a half-deleted copy fails its checksums."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._record = folder, folder / "listing.json"

    def listing(self) -> Listing | None:
        with suppress(OSError, ValueError, LookupError):
            record = json.loads(self._record.read_bytes())
            return Listing(**record["listing"]) if record["format"] == CACHE_FORMAT else None
        return None

    def files(self, listing: Listing) -> Path:
        return self._folder / digest(listing.files)

    def save(self, listing: Listing, model: Path) -> None:
        self.delete()
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self._folder) as partial:
            shutil.copytree(model, Path(partial) / "model").rename(self.files(listing))
        with replacing(self._record) as record:
            record.write_text(json.dumps({"format": CACHE_FORMAT, "listing": listing._asdict()}), encoding="utf-8")

    def delete(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
