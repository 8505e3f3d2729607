"""The recordings that a page may open, and the one that it has open."""

import threading
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import EventFrame

if TYPE_CHECKING:
    from evtrackd.labels.key_frames import Labelling

MOST_FILES = 5000


class Library:
    def __init__(self, root: Path | None) -> None:
        self._root, self._chosen = root or Path("recordings"), root is not None
        self._labelling: Labelling | None = None
        self._lock = threading.Lock()

    def notice(self, session: str | None) -> None:
        """Unless told where to look, look where the daemon records."""
        if session and not self._chosen and Path(session).is_dir():
            self._root = Path(session).parent

    def frame(self, index: int) -> tuple[EventFrame, list[dict[str, Any]]]:
        with self._lock:
            return self._opened().frame(index), self._opened().boxes_at(index)

    def obey(self, command: str, fields: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            match command:
                case "list":
                    return {"folder": str(self._root.absolute()), "recordings": list(self._recordings())}
                case "open":
                    from evtrackd.labels.key_frames import Labelling  # loads the tracker's libraries

                    if not (path := self._recordings().get(fields["name"])):
                        raise EvtrackdError(f"{self._root} has no recording named {fields['name']}.")
                    self._labelling = Labelling(path)
                case "set_key":
                    self._opened().set_key(**fields)
                case "remove_key":
                    self._opened().remove_key(**fields)
                case "fill":
                    self._opened().fill_some()
                case "save":
                    return {"path": str(self._opened().save())}
                case _:
                    raise EvtrackdError(f"The console has no command {command!r}.")
            return self._opened().overview()

    def _opened(self) -> "Labelling":
        if not self._labelling:
            raise EvtrackdError("Open a recording first.")
        return self._labelling

    def _recordings(self) -> dict[str, Path]:
        """By name. A page can open only these, so it never gives us a path."""
        if self._root.is_file():
            return {self._root.name: self._root}
        files = islice(
            (path for depth in ("", "*/", "*/*/") for path in self._root.glob(f"{depth}*.aedat4")), MOST_FILES
        )
        found = {path.parent if path.name.startswith(("events-0", "events.")) else path for path in files}
        return {
            str(path.relative_to(self._root)) if path != self._root else path.absolute().name: path
            for path in sorted(found)
        }
