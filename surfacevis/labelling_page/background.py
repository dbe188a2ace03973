"""Keeping the version up to date while somebody labels it."""

from collections.abc import Callable
from threading import Event, Thread

from surfacevis.errors import TryLaterError, explain
from surfacevis.progress import log

_RETRY_S = 5
_IDLE_S = 60  # other people's answers can make a round due, too

Work = Callable[[Callable[[str], None]], object]
"""Its argument is a function that receives lines of progress."""


class Background:
    """Does the work once at the start, and again after each `wake`. Saving answers never waits for it."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._woken, self._is_working, self._is_stopping = Event(), False, False
        self._thread = Thread(target=self._keep_working, daemon=True)
        self.latest_step = ""
        self.problem = ""

    @property
    def is_busy(self) -> bool:
        return self._woken.is_set() or self._is_working

    def start(self) -> None:
        self.wake()
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """Waits for the current work to finish."""
        self._is_stopping = True
        self.wake()
        self._thread.join()

    def _keep_working(self) -> None:
        pause = _IDLE_S
        while True:
            self._woken.wait(pause)
            if self._is_stopping:
                return
            self._is_working, pause = True, _IDLE_S
            self._woken.clear()
            try:
                self._work(self._note)
                self.problem = ""
            except TryLaterError as error:
                self.problem, pause = explain(error), _RETRY_S
            except Exception as error:  # open tasks can still be answered, so the page stays up
                if explain(error) != self.problem:
                    log.error("Error: %s", explain(error))
                self.problem = explain(error)
            self._is_working, self.latest_step = False, ""

    def _note(self, line: str) -> None:
        if not line.startswith(" "):
            self.latest_step = line
