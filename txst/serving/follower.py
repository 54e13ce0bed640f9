"""Following the alias. A new version is loaded and tried beside the old one, and only then takes its place."""

import gc
import logging
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

from txst.errors import UserError, without_credentials
from txst.ops.mlflow.locating import StoredModel
from txst.ops.processes import release_freed_memory
from txst.serving.metrics import Metrics
from txst.serving.service import Service
from txst.serving.source import Listing, Source

RETRY_SECONDS = 15  # after a version has failed to load; doubling, up to the next
MAX_RETRY_SECONDS = 240

log = logging.getLogger("txst.serve")


@dataclass(frozen=True)
class Loaded:
    """A request keeps the one that it began with, so no reply mixes two versions."""

    service: Service
    version: int | None
    files: str
    folder: Path  # which lasts as long as the service


class Follower:
    def __init__(self, source: Source, start: Callable[[Path, int | None], Service], metrics: Metrics) -> None:
        self.source, self._start, self._metrics = source, start, metrics
        self._challenger: Loaded | None = None
        self._challenger_lock, self._failures = threading.Lock(), dict[str, tuple[float, float]]()
        self._replaced: list[weakref.ref[Service]] = []
        self._is_registry_up = True
        self._on_disk: Listing | None = None
        self.challenger_listing: Listing | None = None
        try:
            self.listing, self.challenger_listing = source.look_up()
        except UserError as error:
            if not (kept := source.listing_in_outage(error)):
                raise
            log.warning("The registry is away, so this starts with version %s, which was served last.", kept.number)
            self.listing, self._is_registry_up = kept, False
        if self.listing.refusal:
            self._keep_on_disk(None)
            raise UserError(self.listing.refusal)
        self._refused: str | None = None  # the last refusal that was logged
        self.champion = self._load(self.listing, in_outage=not self._is_registry_up)
        self.champion.service.scale_up()
        if self._is_registry_up:
            self._keep_on_disk(self.champion)
        release_freed_memory()
        self._publish()

    @property
    def refusal(self) -> str | None:
        """Why the loaded version may no longer be served, if so."""
        return self.listing.refusal and f"Version {self.listing.number} is withdrawn, and no other has taken its place."

    def challenger(self) -> Loaded:
        """It is loaded when someone first asks for it."""
        with self._challenger_lock:
            if (listing := self.challenger_listing) is None:
                raise UserError("There is no challenger besides the version in service.")
            if self._challenger is None or self._challenger.files != listing.files:
                if not (loaded := self._try(listing)):
                    raise UserError(f"The challenger, version {listing.number}, does not load. The log says why.")
                self._challenger = loaded
                self._publish()
            return self._challenger

    def follow(self, every: float, stopped: threading.Event) -> None:
        while self.source.is_registry and not stopped.wait(every):
            self.poll()

    def poll(self) -> None:
        try:
            wanted, self.challenger_listing = self.source.look_up()
            loaded = wanted if wanted.files == self.listing.files else self.source.look_up_again(self.listing)
        except Exception as error:  # whatever is wrong, the loaded version serves on
            if self._is_registry_up:
                log.warning("Version %s serves on. %s", self.champion.version, without_credentials(str(error)))
            self._is_registry_up = False
        else:
            if not self._is_registry_up:
                log.info("The registry answers again.")
                self._failures.clear()
            self._is_registry_up = True
            self._note(loaded)
            self._move_to(wanted)
            self._keep_on_disk(None if self.listing.refusal else self.champion)
            self._metrics.behind.set(wanted.files != self.champion.files)
        self._publish()
        self._free_replaced()

    def _note(self, loaded: Listing) -> None:
        if loaded.withdrawn and not self.listing.withdrawn:
            self._warn(self.champion.service, StoredModel(Path(), loaded.number, loaded.withdrawn))
        self.listing = loaded

    def _move_to(self, wanted: Listing) -> None:
        waiting, rival = self._challenger, self.challenger_listing
        if waiting and waiting.files != (rival and rival.files):
            self._challenger = None
            self._replaced.append(weakref.ref(waiting.service))
        waiting = waiting if waiting and waiting.files == wanted.files else None
        if wanted.refusal and wanted.refusal != self._refused:
            log.error("%s", wanted.refusal)
        self._refused = wanted.refusal
        if wanted.files != self.champion.files and not wanted.refusal:
            self._free_replaced()
            if not (loaded := waiting or self._try(wanted)):
                return
            loaded.service.scale_up()
            log.info("Serving version %s in place of %s.", loaded.version, self.champion.version)
            self._replaced.append(weakref.ref(self.champion.service))
            self.champion, self.listing = loaded, wanted

    def _try(self, listing: Listing) -> Loaded | None:
        failed, pause = self._failures.get(listing.files, (0, 0))
        if pause and time.monotonic() < failed + pause:
            return None
        try:
            loaded = self._load(listing)
        except Exception as error:
            cause = without_credentials(str(error))
            log.error(
                "Version %s does not load, so version %s serves on. %s", listing.number, self.champion.version, cause
            )
            self._metrics.load_failures.labels(listing.number).inc()
            self._failures[listing.files] = time.monotonic(), min(MAX_RETRY_SECONDS, 2 * pause or RETRY_SECONDS)
            return None
        self._failures.pop(listing.files, None)
        return loaded

    def _load(self, listing: Listing, *, in_outage: bool = False) -> Loaded:
        with ExitStack() as stack:
            stored = stack.enter_context(self.source.fetched(listing, in_outage=in_outage))
            service = self._start(stored.folder, stored.version)
            weakref.finalize(service, stack.pop_all().close)  # its files stay as long as it does
        self._warn(service, stored)
        release_freed_memory()  # loading takes several times what stays
        return Loaded(service, stored.version, listing.files, stored.folder)

    def _keep_on_disk(self, loaded: Loaded | None) -> None:
        """With None, the copy is deleted, so that a restart during an outage serves no withdrawn version."""
        if not (disk := self.source.last_served):
            return
        if loaded is None:
            self._on_disk = None
            disk.forget()
        if loaded is None or self._on_disk == self.listing:
            return
        self._on_disk = self.listing
        try:
            disk.keep(asdict(self.listing), loaded.folder)
        except OSError as error:
            log.warning("The version is not kept for a restart during an outage: %s. Give another --cache.", error)

    def _warn(self, service: Service, stored: StoredModel) -> None:
        if stored.warning:
            log.warning("%s", stored.warning)
            service.withdraw(stored.warning)

    def _free_replaced(self) -> None:
        """A request may still be using one, so this goes on until each is gone."""
        if self._replaced:
            gc.collect()
            self._replaced = [old for old in self._replaced if old() not in (None, self.champion.service)]
        release_freed_memory()

    def _publish(self) -> None:
        metrics, loaded = self._metrics, {"champion": self.champion, "challenger": self._challenger}
        labels = {(role, str(own.version or 0)) for role, own in loaded.items() if own}
        for sample in next(iter(metrics.versions.collect())).samples:
            if (old := (sample.labels["role"], sample.labels["version"])) not in labels:
                metrics.versions.remove(*old)
        for own in labels:
            metrics.versions.labels(*own).set(1)
        metrics.registry_up.set(self._is_registry_up)
        metrics.withdrawn.set(bool(self.listing.withdrawn))
