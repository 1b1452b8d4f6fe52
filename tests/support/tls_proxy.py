"""Mutual TLS in front of a plain gRPC server on this machine, as a hosted Temporal has it."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta, timezone

import hpack
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PREFACE_BYTES, _HEADERS, _CONTINUATION = 24, 1, 9


def certify(folder, name):
    """The paths of a new self-signed certificate and of its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(timezone.utc)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    pem, paths = serialization.Encoding.PEM, (folder / f"{name}.pem", folder / f"{name}.key")
    paths[0].write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    paths[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return [*map(str, paths)]


@asynccontextmanager
async def tls_proxy(port, own, trusted):
    """Yields its address, and a list that gets the headers of every request."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*own)
    context.load_verify_locations(trusted)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    requests = []

    async def note_and_pass(reader, writer):
        decoder = hpack.Decoder()
        writer.write(await reader.readexactly(_PREFACE_BYTES))
        while True:
            head = await reader.readexactly(9)
            body = await reader.readexactly(int.from_bytes(head[:3], "big"))
            if head[3] in (_HEADERS, _CONTINUATION):
                requests.append(dict(decoder.decode(body)))
            writer.write(head + body)

    async def pass_back(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)

    async def connected(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        with suppress(EOFError, OSError, asyncio.CancelledError):
            await asyncio.gather(note_and_pass(from_client, to_server), pass_back(from_server, to_client))
        to_server.close()
        to_client.transport.abort()

    server = await asyncio.start_server(connected, "127.0.0.1", 0, ssl=context)
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", requests
    finally:
        server.close()
