"""`doctor`. It takes the arguments of `run`, and checks what that command would need."""

import argparse

from evtrackd.cli.serve import run_arguments, settings_from
from evtrackd.daemon.checks import CHECKS
from evtrackd.errors import EvtrackdError

doctor_arguments = run_arguments


def doctor(arguments: argparse.Namespace) -> None:
    settings, failed = settings_from(arguments), []
    for check in CHECKS:
        try:
            print(f"ok    {check.__name__:12}{check(settings)}", flush=True)
        except (EvtrackdError, OSError) as error:
            print(f"FAIL  {check.__name__:12}{error}", flush=True)
            failed.append(check.__name__)
    if failed:
        raise EvtrackdError(f"These need mending: {', '.join(failed)}.")
