"""Throwaway certificates, and an upstream that speaks TLS.

    authority = Authority()
    upstream = TlsUpstream(BUSY, OK, certificate=authority.issue("127.0.0.1"))
    proxy = Retryd(upstream, app={"tls": authority.settings})
"""

import datetime
import ipaddress
import ssl
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .lifetime import temporary_directory
from .upstream import Step, Upstream
from .wire import Connection, Message

_PEM = serialization.Encoding.PEM


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Certificate:
    """A key and its certificate for these host names and addresses, as PEM files.

    It is valid between two days, counted from now. With no issuer it signs itself.
    """

    signs_others = False

    def __init__(
        self, *names: str, issuer: "Certificate | None" = None, days: tuple[int, int] = (-1, 1)
    ) -> None:
        self.name = uuid.uuid4().hex  # the subject's common name
        self._subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, self.name)])
        self._key = ec.generate_private_key(ec.SECP256R1())
        pem = self._sign(names, issuer or self, days).public_bytes(_PEM)
        self._chain: bytes = pem + issuer._chain if issuer else b""  # all but the root

        directory = temporary_directory()
        self.cert_file, self.key_file = directory / "cert.pem", directory / "key.pem"
        self.cert_file.write_bytes(self._chain or pem)
        self.write_key(serialization.NoEncryption())

    def write_key(self, encryption: serialization.KeySerializationEncryption) -> None:
        form = serialization.PrivateFormat.PKCS8
        self.key_file.write_bytes(self._key.private_bytes(_PEM, form, encryption))
        self.key_file.chmod(0o600)

    @property
    def settings(self) -> dict[str, str]:
        """The `tls` keys that make it an upstream's client certificate."""
        return {"cert_file": str(self.cert_file), "key_file": str(self.key_file)}

    def _sign(
        self, names: tuple[str, ...], issuer: "Certificate", days: tuple[int, int]
    ) -> x509.Certificate:
        now = datetime.datetime.now(datetime.timezone.utc)
        draft = x509.CertificateBuilder(
            issuer_name=issuer._subject,
            subject_name=self._subject,
            public_key=self._key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=(now + datetime.timedelta(days[0])).replace(tzinfo=None),
            not_valid_after=(now + datetime.timedelta(days[1])).replace(tzinfo=None),
        ).add_extension(x509.BasicConstraints(self.signs_others, None), critical=True)
        if names:
            alternatives = x509.SubjectAlternativeName(map(_general_name, names))
            draft = draft.add_extension(alternatives, critical=False)
        return draft.sign(issuer._key, hashes.SHA256())


class Authority(Certificate):
    """A root, or with an issuer an intermediate."""

    signs_others = True

    def issue(self, *names: str, days: tuple[int, int] = (-1, 1)) -> Certificate:
        return Certificate(*names, issuer=self, days=days)

    @property
    def settings(self) -> dict[str, str]:
        """The `tls` keys that make an upstream trust it."""
        return {"ca_file": str(self.cert_file)}

    @property
    def environment(self) -> dict[str, str]:
        """The variables that make it the whole of the system's trust store."""
        return {"SSL_CERT_FILE": str(self.cert_file), "SSL_CERT_DIR": str(self.cert_file.parent)}


@dataclass
class Handshake:
    version: str | None
    resumed: bool
    server_name: str | None  # from SNI
    client_name: str | None  # the Certificate.name of the client


class TlsUpstream(Upstream):
    """An Upstream behind TLS, which with `clients` demands a certificate of that authority.

    `handshakes` describes each connection that carried a request, by Message.connection. The
    `close` step sends no close_notify; `close_notify` does.
    """

    def __init__(
        self,
        *script: Step,
        certificate: Certificate,
        clients: Authority | None = None,
        version: ssl.TLSVersion | None = None,
        host: str | Path = "127.0.0.1",
        **options: Any,
    ) -> None:
        self.handshakes: dict[int, Handshake] = {}
        self._server_names: dict[object, str | None] = {}
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.sni_callback = lambda sock, name, _: self._server_names.update({sock: name})
        self.present(certificate)
        if clients:
            self.context.verify_mode = ssl.CERT_REQUIRED
            self.context.load_verify_locations(clients.cert_file)
        if version:
            self.context.set_ciphers("DEFAULT:@SECLEVEL=0")  # or the old versions cannot be had
            self.context.minimum_version = self.context.maximum_version = version
        super().__init__(*script, host=host, tls=self.context, **options)

    def present(self, certificate: Certificate) -> None:
        """Changes the certificate that new connections see."""
        self.context.load_cert_chain(certificate.cert_file, certificate.key_file)

    def _answer(self, connection: Connection, request: Message) -> None:
        sock = connection.socket
        assert isinstance(sock, ssl.SSLSocket)
        client: Any = sock.getpeercert()
        self.handshakes[request.connection] = Handshake(
            version=sock.version(),
            resumed=bool(sock.session_reused),
            server_name=self._server_names.get(sock),
            client_name=client["subject"][0][0][1] if client else None,
        )
        super()._answer(connection, request)


def close_notify(connection: Connection, _: Message) -> None:
    """A step that ends the connection as TLS wants it ended."""
    assert isinstance(connection.socket, ssl.SSLSocket)
    connection.socket.unwrap()
    connection.close()
