"""Where the scheduler listens, and the keys without which nobody can connect. Dask runs any code that it is sent."""

import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairtrial.config.errors import UserError
from fairtrial.storage import store

LOOPBACK = "127.0.0.1"


def one_address(host: str, origin: str) -> str:
    try:
        address = socket.gethostbyname(host)
        if ipaddress.ip_address(address).is_unspecified:
            raise OSError("that would listen on every interface")
        socket.create_server((address, 0)).close()
    except (OSError, UnicodeError) as error:
        raise UserError(f"{origin}={host} must be one IPv4 address or name of this machine: {error}") from None
    return address


def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(socket.gethostbyname(host)).is_loopback


def security(keys: Path) -> Any:
    """Both ends show the one certificate in `keys`, and trust no other."""
    from distributed import Security

    certificate, key = str(keys / "certificate.pem"), str(keys / "key.pem")
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_{part}": file for role in roles for part, file in (("cert", certificate), ("key", key))}
    return Security(require_encryption=True, tls_ca_file=certificate, **files)


@contextmanager
def new_keys() -> Iterator[Path]:
    """A folder that only this user can read. Loopback needs keys too: a login node has other users."""
    from distributed import Security

    made = Security.temporary()
    with store.scratch() as folder:
        for name, text in (("certificate.pem", made.tls_ca_file), ("key.pem", made.tls_worker_key)):
            (folder / name).touch(0o600)
            (folder / name).write_text(str(text))
        yield folder


@contextmanager
def scheduler(host: str, keys: Path, port: int = 0) -> Iterator[Any]:
    """A client of a new scheduler, which hands a run out again however often its worker ends."""
    import dask
    from distributed import Client, Scheduler, SpecCluster

    options = {"host": host, "port": port, "protocol": "tls", "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    options |= {"security": security(keys), "allowed_failures": 10**9}
    # One run at a time for each worker, so that a job that starts late finds work.
    with (
        dask.config.set({"distributed.scheduler.worker-saturation": 1.0}),
        SpecCluster({}, {"cls": Scheduler, "options": options}, security=security(keys), silence_logs=50) as cluster,
        Client(cluster, security=security(keys), set_as_default=False) as client,
    ):
        yield client
