"""An aedat4 file played as if it were a camera."""

from evtrackd.errors import EvtrackdError
from evtrackd.formats.aedat4.container import Reader
from evtrackd.sources.pacing import paced
from evtrackd.sources.source import Connection


class FileSource:
    live = False

    def __init__(self, path: str, period_us: int, camera: str | None = None) -> None:
        self._reader, self._period_us = Reader(path, camera), period_us
        if next(self._reader.events(), None) is None:
            raise EvtrackdError(f"{path} holds no events.")

    def connect(self) -> Connection:
        kinds = tuple(self._reader.header.kinds.values())
        return Connection(self._reader.camera, kinds, paced(self._reader.packets(*kinds), self._period_us))
