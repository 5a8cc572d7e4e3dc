"""One asyncio loop for the session: top-level `await` runs on it, and its tasks go on between cells."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class EventLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self.is_interrupted = False
        create_task = asyncio.create_task

        def create_task_anywhere(coroutine: Any, **options: Any) -> Any:
            # A cell with no `await` runs outside the loop, so that `asyncio.run` works in it.
            return (create_task if asyncio._get_running_loop() else self._loop.create_task)(coroutine, **options)

        vars(asyncio)["create_task"] = create_task_anywhere

    def make_current(self) -> None:
        """`asyncio.run` leaves its thread with no loop."""
        if self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        self.is_interrupted = False

    def __call__(self, cell: Coroutine[Any, Any, Any]) -> Any:
        task = self._loop.create_task(cell)
        while not task.done():
            try:
                self._loop.run_until_complete(task)
            except KeyboardInterrupt:
                self.is_interrupted = True
                task.cancel()
        return task.result()

    def idle_until(self, descriptor: int) -> bool:
        """False at once if there is nothing that it could run."""
        if self._loop.is_closed():
            return False
        self._loop.add_reader(descriptor, self._loop.stop)
        try:
            self._loop.run_forever()
        finally:
            self._loop.remove_reader(descriptor)
        return True
