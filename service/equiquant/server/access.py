"""Who may read and who may write, on both ports."""

import hashlib
import hmac
from collections.abc import Iterable

from equiquant.server.settings import Settings
from equiquant_api.errors import PermissionDenied, Unauthenticated


class Access:
    """With no tokens set, anyone who reaches a port may do anything."""

    def __init__(self, settings: Settings) -> None:
        self._writers = [_digest(token) for token in settings.write_tokens]
        self._readers = [_digest(token) for token in settings.read_tokens] + self._writers

    def check(self, token: str | None, *, write: bool) -> None:
        """Raise unless the token allows a call that reads, or with `write` one that writes."""
        if not self._readers:
            return
        if not token:
            raise Unauthenticated("this server needs a token: give the client one, or set EQUIQUANT_TOKEN")
        if not _among(token, self._readers):
            raise Unauthenticated("this server does not know the token; ask its operator for one")
        if write and not _among(token, self._writers):
            raise PermissionDenied("the token is read-only, and this call writes; use a read-write token")


def bearer_token(authorization: str) -> str | None:
    """The token in an `Authorization: Bearer` header."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _digest(token: str) -> bytes:
    """Digests have one length, so comparing them does not give away a token's."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _among(token: str, digests: Iterable[bytes]) -> bool:
    """Every digest is compared, so that the time taken does not tell which one matched."""
    offered = _digest(token)
    matches = [hmac.compare_digest(offered, digest) for digest in digests]
    return any(matches)
