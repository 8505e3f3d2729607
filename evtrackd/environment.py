"""The one reader of EVTRACKD_* variables."""

import os
from collections.abc import Mapping

PREFIX = "EVTRACKD_"


def variables(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Those that are set and not empty, by their key in lower case."""
    return {
        name.removeprefix(PREFIX).lower(): value
        for name, value in environment.items()
        if name.startswith(PREFIX) and value
    }
