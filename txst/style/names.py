"""A style: an artist or a texture, with the other names that it goes by."""

from pydantic import BaseModel, ConfigDict

from txst.data.names import fold


class Style(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    kind: str = "artists"
    aliases: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return fold(self.name)
