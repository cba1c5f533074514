"""Looking each host up once.

Every download has a connection of its own. A name server that gets the same question several times
at once may drop it, and the system asks again only after 5 seconds.
"""

import socket
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from provisioner.system.processes import in_background

_ASK_THE_SYSTEM = socket.getaddrinfo
_ASKING = threading.Lock()


def share_lookups() -> None:
    """For the whole process, since urllib takes no resolver."""
    socket.getaddrinfo = _addresses


def forget_lookups() -> None:
    """Failures are shared too, so this comes before trying again."""
    _lookup.cache_clear()


def _addresses(*question: Any, **named: Any) -> Any:
    with _ASKING:
        answer = _lookup(*question, **named)
    return answer()


@cache
def _lookup(*question: Any, **named: Any) -> Callable[[], Any]:
    return in_background(partial(_ASK_THE_SYSTEM, *question, **named))
