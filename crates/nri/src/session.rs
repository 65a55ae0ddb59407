//! One plugin's side of a connection to the runtime.

use std::{
    convert::Infallible,
    io::{self, Read, Write},
};

use prost::Message;

use crate::{
    Pod,
    messages::{
        PodRequest, Registration, Request, Response, StateChange, Status, Subscription,
        SynchronizeRequest, SynchronizeResponse,
    },
    wire::{Caller, Kind, Wire},
};

/// The bits of the events `RunPodSandbox` and `CreateContainer`.
const EVENTS: i32 = 1 | 1 << 3;
/// Codes of gRPC.
const FAILED_PRECONDITION: i32 = 9;
const UNIMPLEMENTED: i32 = 12;

/// What answers the runtime. One that takes over two seconds is dropped, and the container starts.
pub trait Plugin {
    /// From now on the runtime asks.
    fn connected(&mut self);

    /// A pod's sandbox is up. The runtime has read nothing for its containers yet.
    fn sandbox_started(&mut self, _pod: &Pod) {}

    /// Why a container of this pod may not be created now, if it may not. The kubelet tries again by itself.
    fn refusal(&mut self, pod: &Pod) -> Option<String>;
}

/// Registers as `INDEX-NAME`, and answers until the connection ends. Plugins are asked in the order of their indexes.
pub fn serve(
    stream: impl Read + Write,
    index: &str,
    name: &str,
    plugin: &mut impl Plugin,
) -> io::Result<Infallible> {
    let mut wire = Wire::new(stream);
    let registration = Registration {
        name: name.into(),
        index: index.into(),
    };
    let request = Request {
        service: "nri.pkg.api.v1alpha1.Runtime".into(),
        method: "RegisterPlugin".into(),
        payload: registration.encode_to_vec().into(),
    };
    wire.send(Caller::Plugin, 1, Kind::Request, &request)?;
    loop {
        let incoming = wire.receive()?;
        match incoming.caller {
            Caller::Runtime => {
                let response = answer(Request::decode(incoming.body)?, plugin)?;
                wire.send(Caller::Runtime, incoming.call, Kind::Response, &response)?;
            }
            Caller::Plugin => {
                let status = Response::decode(incoming.body)?.status.unwrap_or_default();
                if status.code != 0 {
                    return Err(io::Error::other(format!(
                        "the runtime refuses the plugin: {}",
                        status.message
                    )));
                }
            }
        }
    }
}

fn answer(request: Request, plugin: &mut impl Plugin) -> io::Result<Response> {
    let mut payload = Vec::new();
    let mut status = Status::default();
    match request.method.as_str() {
        "Configure" => payload = Subscription { events: EVENTS }.encode_to_vec(),
        "Synchronize" => {
            let more = SynchronizeRequest::decode(request.payload)?.more;
            if !more {
                plugin.connected();
            }
            payload = SynchronizeResponse { more }.encode_to_vec();
        }
        "RunPodSandbox" => {
            if let Some(pod) = PodRequest::decode(request.payload)?.pod {
                plugin.sandbox_started(&pod.into());
            }
        }
        "StateChange" => {
            if let Some(pod) = StateChange::decode(request.payload)?.pod {
                plugin.sandbox_started(&pod.into());
            }
        }
        "CreateContainer" => {
            if let Some(pod) = PodRequest::decode(request.payload)?.pod
                && let Some(message) = plugin.refusal(&pod.into())
            {
                status = Status {
                    code: FAILED_PRECONDITION,
                    message,
                };
            }
        }
        "Shutdown" => {}
        _ => status.code = UNIMPLEMENTED,
    }
    Ok(Response {
        status: Some(status),
        payload,
    })
}

#[cfg(test)]
mod tests {
    use std::{io::ErrorKind, net::Shutdown, os::unix::net::UnixStream};

    use prost::bytes::BufMut;

    use super::*;
    use crate::messages::Sandbox;

    #[derive(Default)]
    struct Log(Vec<String>);

    impl Plugin for Log {
        fn connected(&mut self) {
            self.0.push("connected".into());
        }

        fn sandbox_started(&mut self, pod: &Pod) {
            self.0.push(pod.name.clone());
        }

        fn refusal(&mut self, pod: &Pod) -> Option<String> {
            (!pod.is_control_plane).then(|| "not yet".into())
        }
    }

    fn sandbox(name: &str, source: &str) -> Sandbox {
        Sandbox {
            name: name.into(),
            namespace: "kube-system".into(),
            annotations: [("kubernetes.io/config.source".into(), source.into())].into(),
            ..Sandbox::default()
        }
    }

    /// Gives the plugin these bytes and then hangs up.
    fn feed(bytes: &[u8]) -> (Log, io::Error, Wire<UnixStream>) {
        let (mut runtime, own) = UnixStream::pair().unwrap();
        runtime.write_all(bytes).unwrap();
        runtime.shutdown(Shutdown::Write).unwrap();
        let mut log = Log::default();
        let Err(error) = serve(own, "10", "berth", &mut log);
        (log, error, Wire::new(runtime))
    }

    #[test]
    fn every_call_is_answered_however_its_bytes_are_cut_into_frames() {
        let about = |source| {
            PodRequest {
                pod: Some(sandbox("new", source)),
            }
            .encode_to_vec()
        };
        let calls = [
            ("Configure", Vec::new()),
            (
                "Synchronize",
                SynchronizeRequest { more: true }.encode_to_vec(),
            ),
            ("Synchronize", Vec::new()),
            (
                "StateChange",
                StateChange {
                    pod: Some(sandbox("old", "api")),
                }
                .encode_to_vec(),
            ),
            ("RunPodSandbox", about("api")),
            ("CreateContainer", about("api")),
            ("CreateContainer", about("file")),
            ("Later", Vec::new()),
        ];
        let mut messages = Vec::new();
        for (call, (method, payload)) in (1..).zip(calls) {
            let request = Request {
                method: method.into(),
                payload: payload.into(),
                ..Request::default()
            };
            messages.put_u32(request.encoded_len().try_into().unwrap());
            messages.put_u32(call);
            messages.extend([1, 0]);
            messages.extend(request.encode_to_vec());
        }
        for size in [1, 7, 4096] {
            let mut frames = Vec::new();
            for piece in messages.chunks(size) {
                frames.put_u32(1);
                frames.put_u32(piece.len().try_into().unwrap());
                frames.extend(piece);
            }
            let (log, error, mut wire) = feed(&frames);
            assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
            assert_eq!(log.0, ["connected", "old", "new"]);
            assert_eq!(
                Request::decode(wire.receive().unwrap().body)
                    .unwrap()
                    .method,
                "RegisterPlugin"
            );
            let expected: [(i32, &[u8]); 8] = [
                (0, &[16, 9]),
                (0, &[16, 1]),
                (0, &[]),
                (0, &[]),
                (0, &[]),
                (9, &[]),
                (0, &[]),
                (12, &[]),
            ];
            for (call, expected) in (1..).zip(expected) {
                let incoming = wire.receive().unwrap();
                let response = Response::decode(incoming.body).unwrap();
                assert_eq!(incoming.call, call);
                assert_eq!(
                    (response.status.unwrap().code, &response.payload[..]),
                    expected
                );
            }
        }
    }

    #[test]
    fn a_frame_that_cannot_be_right_ends_the_session() {
        let huge_frame = [0, 0, 0, 1, 255, 255, 255, 255];
        let other_connection = [0, 0, 0, 3, 0, 0, 0, 0];
        let huge_message = [
            0, 0, 0, 1, 0, 0, 0, 10, 255, 255, 255, 255, 0, 0, 0, 1, 1, 0,
        ];
        for bytes in [&huge_frame[..], &other_connection, &huge_message] {
            assert_eq!(feed(bytes).1.kind(), ErrorKind::InvalidData);
        }
    }
}
