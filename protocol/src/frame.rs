//! A frame is a 4-byte big-endian length, then that much JSON. Each request frame gets one answer frame.

use std::io;
use std::time::Duration;

use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use sysknife_base::Refusal;

use crate::Request;

/// Twice the largest file body, which leaves room for JSON's escapes.
pub const MAX_REQUEST_BYTES: usize = 8 << 20;

/// An empty frame, by which the daemon says that it is still at work on a request.
pub const HEARTBEAT: [u8; 4] = [0; 4];
/// How often it does.
pub const BETWEEN_HEARTBEATS: Duration = Duration::from_secs(2);
/// A request that starts with this byte asks for heartbeats. It is white space to JSON, so during an upgrade a client
/// and a daemon still understand each other if only one of them knows heartbeats.
pub const WANTS_HEARTBEATS: u8 = b' ';

pub fn too_large(bytes: usize) -> Refusal {
    Refusal::limit(
        format!(
            "the request has {bytes} bytes, and the limit is {} MiB",
            MAX_REQUEST_BYTES >> 20
        ),
        "split the work into several plans",
    )
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    encode_after(&[], message)
}

/// A frame that asks for heartbeats, and that the daemon will not refuse for its size.
pub(crate) fn encode_request(request: &Request) -> Result<Vec<u8>, Refusal> {
    let frame = encode_after(&[WANTS_HEARTBEATS], request).map_err(|error| {
        Refusal::invalid(
            format!("the request cannot be encoded: {error}"),
            "split the work into several plans",
        )
    })?;
    let length = frame.len() - 4;
    if length > MAX_REQUEST_BYTES {
        return Err(too_large(length));
    }
    Ok(frame)
}

fn encode_after(start: &[u8], message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; 4];
    frame.extend_from_slice(start);
    serde_json::to_writer(&mut frame, message)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

pub async fn write(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    stream.write_all(&encode(message)?).await
}

pub async fn read_length(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<usize> {
    Ok(stream.read_u32().await? as usize)
}

/// Memory is taken as the bytes arrive, not on the sender's word.
pub async fn read_body(
    stream: &mut (impl AsyncRead + Unpin),
    length: usize,
) -> io::Result<Vec<u8>> {
    let mut body = Vec::with_capacity(length.min(1 << 16));
    match stream.take(length as u64).read_to_end(&mut body).await? {
        read if read == length => Ok(body),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
