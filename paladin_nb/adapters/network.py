"""A company's proxies and certificates: clients that use them, and the words for their faults."""

from __future__ import annotations

import ipaddress
import os
import re
import ssl
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import httpx2


class BadSetting(Exception):
    """A proxy or certificate variable cannot be used."""


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return (host or "").rstrip(".").rpartition(".")[2] == "localhost"


def client_for(scheme: str, host: str | None, **options: Any) -> httpx2.AsyncClient:
    """A client for this address alone. A proxy never sees loopback traffic."""
    import httpx2

    try:
        # Made here, since a client that ignores the proxy variables would ignore these too.
        tls = scheme == "https" and _tls(*_authorities())
        return httpx2.AsyncClient(verify=tls, trust_env=not is_loopback(host), **options)
    except OSError as error:
        reason = (
            f"SSL_CERT_FILE cannot be read ({error.strerror}). "
            "Set it to the path of a PEM file of certificates."
        )
    except (ValueError, httpx2.InvalidURL):  # Its message may quote a proxy's password.
        reason = (
            "ALL_PROXY, HTTPS_PROXY, HTTP_PROXY or NO_PROXY cannot be used. "
            "A proxy's address begins with http://, https:// or socks5://."
        )
    raise BadSetting(reason)


def _authorities() -> tuple[object, ...]:
    file = os.environ.get("SSL_CERT_FILE")
    return file, file and Path(file).stat().st_mtime_ns, os.environ.get("SSL_CERT_DIR")


@cache
def _tls(*authorities: object) -> ssl.SSLContext:
    """Loading certificates is slow, so it is done again only when the user has changed them."""
    import httpx2

    return httpx2.create_ssl_context()


def causes_of(error: BaseException) -> list[BaseException]:
    """The error, and then each one that led to it."""
    causes = [error]
    while (inner := causes[-1].__cause__ or causes[-1].__context__) and inner not in causes:
        causes.append(inner)
    return causes


def distrust(error: BaseException, setting: str = "SSL_CERT_FILE") -> tuple[str, str] | None:
    """The reason and the fix, if the error is over a server's certificate."""
    for cause in causes_of(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = getattr(cause, "verify_message", None) or str(cause)
            if re.search("mismatch|expired|not yet valid", reason):
                return reason, "Check the host name, and the certificate's dates."
            return reason, (
                "If your company has its own certificate authority, set the environment variable "
                f"{setting} to a PEM file that holds it."
            )
    return None
