"""How a run ended. On a cluster, an exit task cannot read other tasks' outputs, so `promote` leaves this in storage."""

import os
from typing import Literal, Self

from pydantic import BaseModel

from txst.errors import UserError
from txst.ops.dvc.storage import Store

WEBHOOK_VARIABLE = "TXST_WEBHOOK"
ANNOUNCED = ("failed", "rejected", "awaiting approval", "promoted")


class RunOutcome(BaseModel):
    format: Literal[1] = 1
    run_id: str
    model: str
    outcome: str
    version: int | None = None
    reasons: list[str] = []

    @classmethod
    def read(cls, store: Store, run_id: str) -> Self | None:
        content = store.read(f"runs/{run_id}.json")
        return cls.model_validate_json(content) if content else None

    def write(self, store: Store) -> None:
        store.write(f"runs/{self.run_id}.json", self.model_dump_json().encode())

    @property
    def headline(self) -> str:
        return f"{self.model}{f' version {self.version}' if self.version else ''}: {self.outcome}"

    def announce(self) -> None:
        """A scheduled run that found nothing new stays quiet."""
        import requests

        if self.outcome not in ANNOUNCED:
            return
        if not (address := os.environ.get(WEBHOOK_VARIABLE)):
            raise UserError(f"cluster.webhook is on, but the secret has no {WEBHOOK_VARIABLE}.")
        try:
            # `text` is the field that chat services show.
            body = {"text": "\n".join([self.headline, *self.reasons]), **self.model_dump(mode="json")}
            requests.post(address, json=body, timeout=30).raise_for_status()
        except (requests.RequestException, ValueError) as error:  # its message holds the address, which is a secret
            reply = getattr(error, "response", None)
            cause = type(error).__name__ if reply is None else f"status {reply.status_code}"
            raise UserError(f"The webhook failed: {cause}.") from None
