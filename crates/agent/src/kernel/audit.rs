//! The kernel's read-only audit group. Berth only listens and asks: it sets nothing, and auditd gets what it always got.

use std::{io::ErrorKind, os::fd::AsFd};

use anyhow::{Context, Result, ensure};
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, bind,
    netlink::{self, SocketAddrNetlink},
    recv, sendto, socket_with, sockopt,
};
use tokio::net::UdpSocket;

const READ_LOG: u32 = 1;
const REFUSAL: u16 = 2;
const GET_STATUS: u16 = 1000;
const HEADER: usize = 16;
const LONGEST: usize = 9000;
/// Room for some 20,000 records, which is kernel memory only while they wait.
const BUFFER: usize = 32 << 20;

/// What the socket gave.
pub(crate) enum Message {
    /// A record's type and text.
    Record(u16, String),
    /// How many records the kernel has ever dropped. Without auditd it is `None`, since those that the kernel's own log
    /// had no room for are then counted too.
    Status(Option<u32>),
    /// Records came faster than they were read.
    Overrun,
}

/// Tokio has no type for netlink, and any socket of datagrams is read alike.
pub(crate) struct Socket(UdpSocket);

fn ask_status(socket: impl AsFd) {
    let request = [
        &16u32.to_ne_bytes()[..],
        &GET_STATUS.to_ne_bytes(),
        &1u16.to_ne_bytes(),
        &[0; 8],
    ]
    .concat();
    sendto(
        socket,
        &request,
        SendFlags::empty(),
        &SocketAddrNetlink::new(0, 0),
    )
    .ok();
}

impl Socket {
    pub fn open() -> Result<Self> {
        let open = || {
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let socket = socket_with(
                AddressFamily::NETLINK,
                SocketType::RAW,
                flags,
                Some(netlink::AUDIT),
            )?;
            sockopt::set_socket_recv_buffer_size_force(&socket, BUFFER)?;
            bind(&socket, &SocketAddrNetlink::new(0, READ_LOG))?;
            anyhow::Ok(socket)
        };
        let socket = open().context(
            "cannot listen to audit records; that needs CAP_AUDIT_READ and CAP_NET_ADMIN",
        )?;
        // A node inside a container would hear nothing, and gets this question refused before the call returns.
        ask_status(&socket);
        let mut header = [0; HEADER];
        while recv(&socket, &mut header[..], RecvFlags::empty()).is_ok() {
            let is_refused = header[4..6] == REFUSAL.to_ne_bytes();
            ensure!(
                !is_refused,
                "audit records do not reach a node that is itself a container"
            );
        }
        Ok(Self(UdpSocket::from_std(socket.into())?))
    }

    /// Asks for a [`Message::Status`].
    pub fn ask_status(&self) {
        ask_status(&self.0);
    }

    /// The next message, if one is there already.
    pub fn waiting(&self) -> Option<Message> {
        let mut buffer = [0; LONGEST];
        match self.0.try_recv(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            Ok(length @ HEADER..) => Some(decode(&buffer[..length])),
            _ => Some(Message::Overrun),
        }
    }

    /// Returns when a message may be there.
    pub async fn ready(&self) {
        self.0.readable().await.ok();
    }
}

fn decode(message: &[u8]) -> Message {
    let (type_, body) = (
        u16::from_ne_bytes([message[4], message[5]]),
        &message[HEADER..],
    );
    let word = |index: usize| {
        body.as_chunks()
            .0
            .get(index)
            .copied()
            .map(u32::from_ne_bytes)
    };
    if type_ == GET_STATUS {
        Message::Status(word(6).filter(|_| word(3) != Some(0)))
    } else {
        Message::Record(type_, String::from_utf8_lossy(body).into())
    }
}
