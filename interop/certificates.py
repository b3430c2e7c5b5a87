"""Issues X.509 certificates for the TLS tests."""

import datetime
import ipaddress
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support import HOST


class CertificateAuthority(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey


def generate_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def issue_certificate(
    common_name: str, key: ec.EllipticCurvePrivateKey, ca: CertificateAuthority | None = None
) -> x509.Certificate:
    """Returns a certificate for `HOST` signed by `ca`, or a self-signed CA certificate if `ca` is `None`."""
    subject = x509.Name.from_rfc4514_string(f"CN={common_name}")
    issuer = ca.certificate.subject if ca else subject
    now = datetime.datetime.now(datetime.UTC)
    one_day = datetime.timedelta(days=1)

    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - one_day, now + one_day
    )
    builder = builder.add_extension(x509.BasicConstraints(ca=ca is None, path_length=None), critical=True)
    if ca:
        alternative_names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))])
        builder = builder.add_extension(alternative_names, critical=False)
    return builder.sign(ca.key if ca else key, hashes.SHA256())


def create_ca(certificate_file: Path) -> CertificateAuthority:
    """Creates a CA, and writes its certificate to `certificate_file` as PEM."""
    key = generate_key()
    certificate = issue_certificate(certificate_file.stem, key)
    certificate_file.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    return CertificateAuthority(certificate, key)
