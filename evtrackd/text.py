"""Opens the text files that users type."""

from pathlib import Path

from evtrackd.errors import EvtrackdError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise EvtrackdError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise EvtrackdError(f"{path} is not UTF-8 text; save it again as UTF-8.") from None
