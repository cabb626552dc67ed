"""Which failures of a fetch are the host's fault, whichever library made it."""

import re
import socket

STATUSES = (429, 502, 503, 504)
_NAMES = re.compile(r"Time(d?Out|out)|Connect(ion|or)?(Refused|Error)|ResolveHost|DNS|NoRoute")
_IN_A_BROWSER = re.compile(r"net::ERR_(CONNECTION_|NAME_NOT_RESOLVED|TIMED_OUT|ADDRESS_UNREACHABLE)")


def is_host_error(error: BaseException | None) -> bool:
    """Say whether it is a time-out, or a failure to resolve or to connect.

    Each library has its own classes.
    """
    if isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
        return True
    return any(_NAMES.search(kind.__name__) for kind in type(error).__mro__) or bool(
        _IN_A_BROWSER.search(str(error))
    )
