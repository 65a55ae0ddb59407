//! Two ttrpc connections in one stream.
//!
//! ```text
//! frame:    connection (4 bytes)  length (4)  a piece of that connection's bytes
//! message:  length (4)  call (4)  type (1)  flags (1)  protobuf
//! ```

use std::io::{self, ErrorKind, Read, Write};

use prost::{
    Message,
    bytes::{Buf, BufMut, Bytes, BytesMut},
};

const MESSAGE_HEADER: usize = 10;
/// ttrpc's own limit.
const MAX_MESSAGE: usize = 4 << 20;

/// Who makes the calls on a connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    Runtime = 1,
    Plugin = 2,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Request = 1,
    Response = 2,
}

/// A request of the runtime, or its answer to one of the plugin.
pub struct Incoming {
    pub caller: Caller,
    pub call: u32,
    pub body: Bytes,
}

pub struct Wire<S> {
    stream: S,
    /// The start of the next message on each connection.
    pending: [(Caller, BytesMut); 2],
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the runtime sent {what}"))
}

impl<S: Read + Write> Wire<S> {
    pub fn new(stream: S) -> Self {
        Self {
            stream,
            pending: [Caller::Runtime, Caller::Plugin].map(|caller| (caller, BytesMut::new())),
        }
    }

    pub fn send(
        &mut self,
        caller: Caller,
        call: u32,
        kind: Kind,
        message: &impl Message,
    ) -> io::Result<()> {
        let length = |bytes: usize| u32::try_from(bytes).map_err(io::Error::other);
        let body = message.encode_to_vec();
        let mut frame = Vec::new();
        frame.put_u32(caller as u32);
        frame.put_u32(length(MESSAGE_HEADER + body.len())?);
        frame.put_u32(length(body.len())?);
        frame.put_u32(call);
        frame.extend([kind as u8, 0]);
        frame.extend(body);
        self.stream.write_all(&frame)
    }

    pub fn receive(&mut self) -> io::Result<Incoming> {
        loop {
            for (caller, pending) in &mut self.pending {
                if let Some((call, body)) = take_message(pending)? {
                    return Ok(Incoming {
                        caller: *caller,
                        call,
                        body,
                    });
                }
            }
            self.read_frame()?;
        }
    }

    fn read_frame(&mut self) -> io::Result<()> {
        let mut header = [0; 8];
        self.stream.read_exact(&mut header)?;
        let mut header = &header[..];
        let (connection, length) = (header.get_u32(), header.get_u32() as usize);
        if length > MESSAGE_HEADER + MAX_MESSAGE {
            return Err(malformed("a frame of over 4 MiB"));
        }
        let mut all = self.pending.iter_mut();
        let Some((_, pending)) = all.find(|(caller, _)| *caller as u32 == connection) else {
            return Err(malformed("a frame for an unknown connection"));
        };
        let start = pending.len();
        pending.resize(start + length, 0);
        self.stream.read_exact(&mut pending[start..])
    }
}

/// Takes the first message out of a connection's bytes, if it is complete.
fn take_message(pending: &mut BytesMut) -> io::Result<Option<(u32, Bytes)>> {
    let Some(mut header) = pending.get(..MESSAGE_HEADER) else {
        return Ok(None);
    };
    let (length, call) = (header.get_u32() as usize, header.get_u32());
    if length > MAX_MESSAGE {
        return Err(malformed("a message of over 4 MiB"));
    }
    let end = MESSAGE_HEADER + length;
    if pending.len() < end {
        return Ok(None);
    }
    // The rest gets a buffer of its own, so that the memory of a large message goes with that message.
    let rest = BytesMut::from(&pending[end..]);
    let all = std::mem::replace(pending, rest).freeze();
    Ok(Some((call, all.slice(MESSAGE_HEADER..end))))
}
