"""Encodes the bytes that a Hadoop RPC client sends, with only the standard library."""

import struct

PROTOCOL = b"org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
CONNECTION_HEADER = b"hrpc\x09\x00\x00"
CONTEXT_CALL_ID = -3


def encode_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7)


def encode_message(fields: dict[int, int | bytes]) -> bytes:
    """Encodes a protobuf message, given its values by field number."""
    encoded = b""
    for number, value in fields.items():
        if isinstance(value, int):
            encoded += encode_varint(number << 3) + encode_varint(value)
        else:
            encoded += encode_varint(number << 3 | 2) + encode_varint(len(value)) + value
    return encoded


def encode_frame(call_id: int, *messages: bytes) -> bytes:
    zigzag_call_id = (call_id << 1) ^ (call_id >> 31)
    header = encode_message({1: 2, 2: 0, 3: zigzag_call_id, 4: bytes(16)})
    body = b"".join(encode_varint(len(message)) + message for message in (header, *messages))
    return struct.pack(">I", len(body)) + body


def encode_handshake(user: str) -> bytes:
    """Returns the start of a connection with SIMPLE authentication."""
    context = encode_message({2: encode_message({1: user.encode()}), 3: PROTOCOL})
    return CONNECTION_HEADER + encode_frame(CONTEXT_CALL_ID, context)


def encode_call(method: str, request: bytes) -> bytes:
    """The call's id is 0."""
    return encode_frame(0, encode_message({1: method.encode(), 2: PROTOCOL, 3: 1}), request)
