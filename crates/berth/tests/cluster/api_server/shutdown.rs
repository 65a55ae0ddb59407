//! A replica is stopped in good order. The API server keeps its connections to one that has left the Service, and does
//! not repeat a call that breaks off.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use anyhow::{Result, ensure};
use berth_testbed::Signal;

use crate::support::*;

/// Reads the head of one response, and skips its body.
fn head(stream: &mut impl BufRead) -> Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(stream.read_line(&mut head)? > 0, "the replica hung up");
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .unwrap_or("0");
    stream.read_exact(&mut vec![0; length.parse()?])?;
    Ok(head)
}

#[test]
fn a_replica_sends_its_callers_away_and_answers_the_last_call() {
    on_api_server(&["controller.replicas=1"], async |cluster, controller| {
        let replica = &mut controller.replicas[0];
        let address = replica.webhooks;
        let bundle = tls::bundles(cluster).await?.pop_first().unwrap();
        let review = r#"{"request": {"uid": "1", "namespace": "default", "object": {}}}"#;
        let start = format!(
            "POST /pods/mutate HTTP/1.1\r\nhost: berth\r\ncontent-length: {}\r\n",
            review.len()
        );
        let connect = || anyhow::Ok(BufReader::new(tls::connect(address, &bundle)?));
        let is_sent_away = |stream: &mut BufReader<tls::Stream>| {
            stream
                .get_mut()
                .write_all(format!("{start}\r\n{review}").as_bytes())?;
            let head = head(stream)?;
            assert_mentions(&head, &["200 OK"]);
            anyhow::Ok(head.contains("connection: close"))
        };
        let (mut busy, mut slow) = (connect()?, connect()?);
        assert!(!is_sent_away(&mut busy)?);
        write!(slow.get_mut(), "{start}expect: 100-continue\r\n\r\n")?;
        assert_mentions(&head(&mut slow)?, &["100 Continue"]);

        replica.signal(Signal::TERM)?;
        while !is_sent_away(&mut busy)? {}
        // As from a node whose proxy has not heard yet.
        assert!(is_sent_away(&mut connect()?)?);

        eventually("the port to close", async || {
            Ok(TcpStream::connect(address).is_err())
        })
        .await?;
        slow.get_mut().write_all(review.as_bytes())?;
        assert_mentions(&head(&mut slow)?, &["200 OK"]);
        assert_eq!(replica.ended().await?.code(), Some(0));
        Ok(())
    });
}
