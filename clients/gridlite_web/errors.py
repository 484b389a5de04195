"""The refusals that only the web server makes, and the HTTP status of each error code."""

from gridlite.errors import Refusal


class NotLoggedIn(Refusal):
    code = "unauthenticated"


class TooManyRequests(Refusal):
    code = "too_many_requests"


class TooLarge(Refusal):
    code = "too_large"


class TooSlow(Refusal):
    code = "too_slow"


STATUS_OF_CODE = {
    "invalid": 400,
    "unauthenticated": 401,
    "denied": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "too_slow": 408,
    "too_large": 413,
    "quota": 429,
    "too_many_requests": 429,
    "internal": 500,
    "protocol": 502,
    "busy": 503,
    "unavailable": 503,
    "connection_lost": 504,
}
