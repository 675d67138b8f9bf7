//! Authenticated QUIC connections, framed streams and requests.
