"""data/KIND/corrections.json: the files that a curator has excluded or relabelled."""

from pathlib import Path
from typing import Literal, Self

from txst.errors import report_corruption
from txst.ops.workspace.yaml_files import Section

CORRECTIONS_FILE = "corrections.json"


class Correction(Section):
    """It holds for every copy of the file, also in later deliveries, except those in `spared`."""

    key: str  # a hash of the content
    label: str | None  # None excludes it
    reason: str
    who: str
    when: str
    spared: tuple[str, ...] = ()


class Corrections(Section):
    format: Literal[1] = 1
    files: dict[str, Correction] = {}  # by the path under data/, oldest first

    @classmethod
    def read(cls, kind_folder: Path) -> Self:
        return cls.parse(path.read_bytes()) if (path := kind_folder / CORRECTIONS_FILE).exists() else cls()

    @classmethod
    def parse(cls, content: bytes | None) -> Self:
        with report_corruption(Path(CORRECTIONS_FILE), "Restore it with: dvc checkout --force data.dvc"):
            return cls() if content is None else cls.model_validate_json(content)

    def as_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode()
