"""Where the served versions come from: a registry's alias, one of its versions, or a folder."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from txst.errors import UserError
from txst.ops import checksums
from txst.ops.mlflow import locating, servable
from txst.ops.mlflow.lineage import lineage_in
from txst.serving.last_served import LastServed
from txst.support.records import digest

CHALLENGER = "challenger"


@dataclass(frozen=True)
class Listing:
    """What the registry says of a version."""

    number: int | None
    files: str  # a URI or a folder
    checksums: str | None = None
    withdrawn: str | None = None
    deleted: str | None = None
    verdict: dict[str, Any] | None = None
    refusal: str | None = None  # why it may not be served, if an alias led to it


class Source:
    def __init__(self, uri: str, cache: Path) -> None:
        self.uri, self.is_registry, self._cache = uri, uri.startswith("models:/"), cache
        self.name, self.alias, self._number = locating.parts_of(uri) if self.is_registry else ("txst", None, None)

    @cached_property
    def _tracking_uri(self) -> str | None:
        return locating.registry_for(self.uri) if self.is_registry else locating.tracking_uri()

    @cached_property
    def last_served(self) -> LastServed | None:
        """Only a server can be away."""
        is_remote = self.is_registry and not (self._tracking_uri or "").startswith("sqlite:")
        return LastServed(self._cache / digest([self._tracking_uri, self.uri])) if is_remote else None

    def listing_in_outage(self, error: UserError) -> Listing | None:
        """The version that was served last, if `look_up` failed for an outage and not with an answer."""
        status = getattr(error.__cause__, "get_http_status_code", lambda: 0)()
        kept = self.last_served.listing() if self.last_served and status >= 500 else None
        return Listing(**kept) if kept else None

    def look_up(self) -> tuple[Listing, Listing | None]:
        """The version to serve, and the challenger if that is another."""
        if not self.is_registry:
            return Listing(None, self.uri), None
        with locating.asking_mlflow(self.uri) as mlflow:
            client = mlflow.MlflowClient(self._tracking_uri, self._tracking_uri)
            aliases = client.get_registered_model(self.name).aliases if self.alias else {}
            if not (number := str(aliases.get(self.alias, "") if self.alias else self._number)):
                raise UserError(f'The model "{self.name}" has no alias "{self.alias}". `txst run` makes a champion.')
            rival = str(aliases.get(CHALLENGER, number))
            served = self._listing(client, number)
            challenger = self._listing(client, rival) if rival != number else None
        return served, None if challenger and (challenger.withdrawn or challenger.deleted) else challenger

    def look_up_again(self, listing: Listing) -> Listing:
        """What the registry says now of a version that the alias has left."""
        with locating.asking_mlflow(self.uri) as mlflow:
            try:
                return self._listing(mlflow.MlflowClient(self._tracking_uri, self._tracking_uri), str(listing.number))
            except mlflow.MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                return listing  # it was deleted in MLflow, which must not keep the server from moving on

    def _listing(self, client: Any, number: str) -> Listing:
        version = client.get_model_version(self.name, number)
        why = servable.refusal(client, version) if self.alias else None
        refusal = why and servable.explained(self.uri, self.name, number, why)
        return replace(_listing(servable.original_of(client, version)), number=int(number), refusal=refusal)

    @contextmanager
    def fetched(self, listing: Listing, *, in_outage: bool = False) -> Iterator[locating.StoredModel]:
        """Its files match their checksums, and those match what the registry recorded."""
        if listing.deleted:
            raise UserError(f"The files of version {listing.number} were deleted ({listing.deleted}).")
        with TemporaryDirectory(prefix="txst-serve-") as download:
            if in_outage and self.last_served:
                folder = shutil.copytree(self.last_served.files(listing.files), Path(download) / "model")
            else:
                folder = locating.folder_of(listing.files, self._tracking_uri, Path(download))
            recorded = listing.checksums
            if (recorded or (folder / checksums.FILE).exists()) and (names := checksums.damaged(folder, recorded)):
                raise UserError(
                    f"It is damaged: {checksums.describe(names)}. Run: txst models repair {listing.number or 'VERSION'}"
                )
            stamp = locating.stamp_in(folder)
            yield locating.StoredModel(
                folder, listing.number or stamp.get("version"), listing.withdrawn or stamp.get("withdrawn")
            )


def _listing(version: Any) -> Listing:
    tags, lineage = version.tags, lineage_in(version.tags)
    verdict = json.loads(tags.get("txst.verdict", "null"))
    return Listing(
        number=int(version.version),
        files=version.source,
        checksums=lineage.checksums if lineage else None,
        withdrawn=tags.get("withdrawn"),
        deleted=tags.get("deleted"),
        verdict=verdict and {key: verdict.get(key) for key in ("outcome", "reasons", "scores", "champion")},
    )
