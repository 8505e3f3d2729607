"""Squads of roll-outs, each in a process of its own, or one in this process. All step together."""

import os
import signal
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context, parent_process

import cv2
import torch

from evtrackd.training.squad import Orders, Squad

_squad: Squad  # a worker process's own


class Workers:
    def __init__(self, orders: list[Orders]) -> None:
        context = get_context("spawn")  # a fork would inherit CUDA and OpenMP in mid-use
        self._processes = [ProcessPoolExecutor(1, context, _set_up, (each,)) for each in orders]
        self._steps: list[Future[None]] = []

    def begin_step(self) -> None:
        self._steps = [process.submit(_step) for process in self._processes]

    def finish_step(self) -> None:
        for step in self._steps:
            step.result()

    def close(self) -> None:
        for process in self._processes:
            process.shutdown(wait=False)  # or each would be waited for in turn


class NoWorkers:
    def __init__(self, orders: Orders) -> None:
        squad = Squad(orders)
        self.finish_step, self.close = squad.step, squad.close

    def begin_step(self) -> None:
        """There is nobody to get on with it meanwhile."""


def _set_up(orders: Orders) -> None:
    global _squad
    cv2.setNumThreads(0)  # the other cores belong to the other workers
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the trainer ends its workers itself
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    _squad = Squad(orders)


def _leave_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _step() -> None:
    _squad.step()
