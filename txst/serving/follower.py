"""Following the alias. A new version is loaded and warmed up while the old one serves, and then replaces it."""

import gc
import logging
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from txst.errors import UserError, without_credentials
from txst.ops.mlflow.locating import StoredModel
from txst.ops.mlflow.servable import Canary, Listing
from txst.ops.processes import release_freed_memory
from txst.serving.metrics import Metrics
from txst.serving.service import Service
from txst.serving.source import Source

RETRY_SECONDS = 15  # the first pause after a version fails to load; it doubles with each failure
MAX_RETRY_SECONDS = 240

log = logging.getLogger("txst.serve")


@dataclass(frozen=True)
class Loaded:
    """A loaded version. A request keeps the one that it began with, so no reply mixes two versions."""

    service: Service
    version: int | None
    files: str
    folder: Path  # deleted when the service is garbage-collected


@dataclass(frozen=True)
class Split:
    canary: Canary
    loaded: Loaded


class Follower:
    def __init__(self, source: Source, start: Callable[[Path, int | None], Service], metrics: Metrics) -> None:
        self.source, self._start, self._metrics = source, start, metrics
        self._challenger: Loaded | None = None
        self._challenger_lock = threading.Lock()
        self._failures: dict[str, tuple[float, float]] = {}  # by a version's files: when to retry, and the last pause
        self._replaced: list[weakref.ref[Service]] = []
        self._is_registry_up = True
        self._on_disk: Listing | None = None
        self._logged_refusal: str | None = None
        self.challenger_listing: Listing | None = None
        self.split: Split | None = None
        canary = None
        try:
            self.listing, self.challenger_listing, canary = source.look_up()
        except UserError as error:
            if not (cached := source.listing_in_outage(error)):
                raise
            log.warning("The registry is down. Starting with version %s, which was served last.", cached.number)
            self.listing, self._is_registry_up = cached, False
        if self.listing.refusal:
            self._update_disk_copy()
            raise UserError(self.listing.refusal)
        self.champion = self._load(self.listing, in_outage=not self._is_registry_up)
        self.champion.service.scale_up()
        if self._is_registry_up:
            self._update_disk_copy()
        self._start_canary(canary)
        release_freed_memory()
        self._update_metrics()

    @property
    def refusal(self) -> str | None:
        """Why the loaded version may no longer be served, if so."""
        return self.listing.refusal and f"Version {self.listing.number} is withdrawn, and no other has taken its place."

    def challenger(self) -> Loaded:
        """The challenger is loaded when someone first asks for it."""
        with self._challenger_lock:
            if (listing := self.challenger_listing) is None:
                raise UserError("There is no challenger besides the version in service.")
            if self._challenger is None or self._challenger.files != listing.files:
                if not (loaded := self._loaded(listing)):
                    raise UserError(f"The challenger, version {listing.number}, does not load. The log says why.")
                self._challenger = loaded
                self._update_metrics()
            return self._challenger

    def follow(self, every: float, stopped: threading.Event) -> None:
        while self.source.is_registry and not stopped.wait(every):
            self.poll()

    def poll(self) -> None:
        try:
            wanted, self.challenger_listing, canary = self.source.look_up()
            current = wanted if wanted.number == self.listing.number else self.source.look_up_again(self.listing)
        except Exception as error:  # no failure to poll may stop the loaded version from serving
            if self._is_registry_up:
                log.warning("Version %s stays loaded. %s", self.champion.version, without_credentials(str(error)))
            self._is_registry_up = False
        else:
            if not self._is_registry_up:
                log.info("The registry answers again.")
                self._failures.clear()
            self._is_registry_up = True
            if current.withdrawn and not self.listing.withdrawn:
                _warn_if_withdrawn(self.champion.service, current.number, current.withdrawn)
            self.listing = current
            self._move_to(wanted, self._stop_canary(canary, wanted))
            self._start_canary(canary)
            self._update_disk_copy()
            is_refused = bool(wanted.refusal) and wanted.number != self.listing.number
            self._metrics.behind.set(is_refused or wanted.files != self.champion.files)
        self._update_metrics()
        self._free_replaced()

    def _stop_canary(self, canary: tuple[Canary, Listing] | None, champion: Listing) -> Loaded | None:
        """Before any slow load, so that an ended canary gets no more callers. Returns it, if it was promoted."""
        if not (split := self.split) or (canary and canary[1].files == split.loaded.files):
            return None
        self.split = None
        if split.loaded.files == champion.files:
            return split.loaded
        log.info("Version %s is no longer the canary.", split.loaded.version)
        self._replaced.append(weakref.ref(split.loaded.service))
        return None

    def _start_canary(self, wanted: tuple[Canary, Listing] | None) -> None:
        if not wanted or (self.split and self.split.canary == wanted[0]):
            return
        canary, listing = wanted
        if loaded := self._loaded(listing):
            if not self.split:
                loaded.service.scale_up()  # else its latency would be no fair match for the champion's
            self.split = Split(canary, loaded)
            log.info("Version %s is the canary, for %g%% of the callers.", canary.version, 100 * canary.share)

    def _loaded(self, listing: Listing) -> Loaded | None:
        """The canary is usually the challenger too, and is loaded only once."""
        split = self.split
        others = (self._challenger, split.loaded if split else None)
        return next((one for one in others if one and one.files == listing.files), None) or self._try_to_load(listing)

    def _move_to(self, wanted: Listing, promoted_canary: Loaded | None) -> None:
        challenger, listed = self._challenger, self.challenger_listing
        if challenger and challenger.files != (listed and listed.files):
            self._challenger = None
            self._replaced.append(weakref.ref(challenger.service))
        if challenger and challenger.files != wanted.files:
            challenger = None  # only a promoted challenger is reused; any other must be freed before the next load
        if wanted.refusal and wanted.refusal != self._logged_refusal:
            log.error("%s", wanted.refusal)
        self._logged_refusal = wanted.refusal
        if wanted.files != self.champion.files and not wanted.refusal:
            self._free_replaced()
            if not (loaded := promoted_canary or challenger or self._try_to_load(wanted)):
                return
            loaded.service.scale_up()
            log.info("Serving version %s in place of %s.", loaded.version, self.champion.version)
            self._replaced.append(weakref.ref(self.champion.service))
            self.champion, self.listing = loaded, wanted

    def _try_to_load(self, listing: Listing) -> Loaded | None:
        retry_at, pause = self._failures.get(listing.files, (0, 0))
        if time.monotonic() < retry_at:
            return None
        try:
            loaded = self._load(listing)
        except Exception as error:
            cause = without_credentials(str(error))
            log.error(
                "Version %s does not load, so version %s serves on. %s", listing.number, self.champion.version, cause
            )
            self._metrics.load_failures.labels(listing.number).inc()
            pause = min(MAX_RETRY_SECONDS, 2 * pause or RETRY_SECONDS)
            self._failures[listing.files] = time.monotonic() + pause, pause
            return None
        self._failures.pop(listing.files, None)
        return loaded

    def _load(self, listing: Listing, *, in_outage: bool = False) -> Loaded:
        with ExitStack() as stack:
            stored = stack.enter_context(self.source.fetched(listing, in_outage=in_outage))
            version = listing.number or stored.version
            service = self._start(stored.folder, version)
            weakref.finalize(service, stack.pop_all().close)
        _warn_if_withdrawn(service, version, stored.withdrawn)
        release_freed_memory()  # loading takes several times the memory that the model keeps
        return Loaded(service, version, listing.files, stored.folder)

    def _update_disk_copy(self) -> None:
        """A refused version's copy is deleted, so that a restart during an outage cannot serve it."""
        if not (disk := self.source.last_served) or self._on_disk == self.listing:
            return
        if self.listing.refusal:
            self._on_disk = None
            disk.delete()
            return
        self._on_disk = self.listing
        try:
            disk.save(self.listing, self.champion.folder)
        except OSError as error:
            log.warning("Cannot cache the version for a restart during an outage: %s. Give another --cache.", error)

    def _free_replaced(self) -> None:
        """A request may still be using a replaced version, so every poll collects garbage until all are freed."""
        if self._replaced:
            gc.collect()
            in_use = [loaded.service for loaded in self._by_role().values()]
            self._replaced = [old for old in self._replaced if old() not in (None, *in_use)]
        release_freed_memory()

    def _by_role(self) -> dict[str, Loaded]:
        split = self.split
        roles = {"champion": self.champion, "challenger": self._challenger, "canary": split.loaded if split else None}
        return {role: loaded for role, loaded in roles.items() if loaded}

    def _update_metrics(self) -> None:
        metrics, split = self._metrics, self.split
        current = {(role, str(model.version or 0)) for role, model in self._by_role().items()}
        for sample in next(iter(metrics.versions.collect())).samples:
            if (old := (sample.labels["role"], sample.labels["version"])) not in current:
                metrics.versions.remove(*old)
        for labels in current:
            metrics.versions.labels(*labels).set(1)
        metrics.canary_share.set(split.canary.share if split else 0)
        metrics.registry_up.set(self._is_registry_up)
        metrics.withdrawn.set(bool(self.listing.withdrawn))


def _warn_if_withdrawn(service: Service, version: int | None, reason: str | None) -> None:
    if warning := StoredModel(Path(), version, reason).warning:
        log.warning("%s", warning)
        service.withdraw(warning)
