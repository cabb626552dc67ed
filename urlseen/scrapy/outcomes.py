"""What a download comes to: a status or a reason for the log, and whose fault a failure is."""

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from twisted.python.failure import Failure

from urlseen.scrapy.redirects import is_redirect
from urlseen.scrapy.similar import DROPPED_PAGE

NO_SUCH_PAGE = (404, 410)
# Any other `IgnoreRequest`, such as a redirect loop or a middleware's ban detection, leaves a page unfetched.
_NOT_WANTED = ("Forbidden by robots.txt", "Filtered offsite request", DROPPED_PAGE)


def describe(error: BaseException | None) -> str:
    return f"{type(error).__name__}: {error}"


def is_unwanted(error: BaseException | None) -> bool:
    return isinstance(error, IgnoreRequest) and str(error).startswith(_NOT_WANTED)


def outcome_of(result: Request | Response | Failure, request: Request) -> str:
    if isinstance(result, Failure):
        return str(result.value)
    if isinstance(result, Response):
        return str(result.status)
    how = result.meta["redirect_reasons"][-1] if is_redirect(result, request) else "replaced by"
    return f"{how} {result.url}"
