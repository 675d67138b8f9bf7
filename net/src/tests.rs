//! Members on loopback, within one process.

use std::io::{ErrorKind, Result};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::Bytes;

use crate::{Applicant, Frame, Handler, Lane, Member, Network, codec};

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, PartialEq)]
enum Event {
    Received(usize, u32, Bytes),
    Unreachable(usize),
}

impl Handler for mpsc::Sender<Event> {
    fn receive(&self, from: usize, frame: Frame) -> Result<()> {
        let _ = self.send(Event::Received(from, frame.message()?, frame.into_body()));
        Ok(())
    }

    fn unreachable(&self, member: usize) {
        let _ = self.send(Event::Unreachable(member));
    }
}

fn applicant(name: &str) -> Applicant {
    Applicant::bind(name, ([127, 0, 0, 1], 0).into()).unwrap()
}

fn pair() -> (Applicant, Applicant, Vec<Member>) {
    let (a, b) = (applicant("a"), applicant("b"));
    let members = vec![a.member().clone(), b.member().clone()];
    (a, b, members)
}

fn join(who: Applicant, members: &[Member], version: &'static str) -> JoinHandle<Result<Network>> {
    let members = members.to_vec();
    thread::spawn(move || who.join(members, version, 1))
}

fn serve(joining: JoinHandle<Result<Network>>) -> (Network, mpsc::Receiver<Event>) {
    let mut network = joining.join().unwrap().unwrap();
    let (handler, events) = mpsc::channel();
    network.serve(Arc::new(handler));
    (network, events)
}

fn connected() -> [(Network, mpsc::Receiver<Event>); 2] {
    let (a, b, members) = pair();
    [join(a, &members, "1"), join(b, &members, "1")].map(serve)
}

#[test]
fn frames_arrive_whole_and_in_order() {
    let [(_a, events), (b, _)] = connected();
    let bodies = [0, 1, 6500, 3 << 20, 7].map(|size| Bytes::from_iter((0..size).map(|n| n as u8)));
    for (number, body) in (0_u32..).zip(&bodies) {
        b.links().send(0, Lane::Bulk, Frame::new(&number, body.clone()).unwrap());
    }
    for (number, body) in (0..).zip(bodies) {
        assert!(events.recv_timeout(PATIENCE).unwrap() == Event::Received(1, number, body));
    }
}

#[test]
fn an_outsider_is_refused_and_the_members_still_connect() {
    let (a, b, members) = pair();
    let a = join(a, &members, "1");
    let outsider = applicant("b");
    let claimed = [members[0].clone(), outsider.member().clone()];
    let refusal = join(outsider, &claimed, "1").join().unwrap().err().unwrap();
    assert_ne!(refusal.kind(), ErrorKind::TimedOut);
    assert!(refusal.to_string().starts_with("could not connect to node \"a\""), "{refusal}");

    let [(a, _), _b] = [a, join(b, &members, "1")].map(serve);
    assert_eq!(a.links().failure(1), None);
}

#[test]
fn an_outsider_at_a_members_address_is_not_trusted() {
    let (_a, b, mut members) = pair();
    let outsider = applicant("a");
    members[0].address = outsider.member().address;
    let claimed = [outsider.member().clone(), members[1].clone()];
    let _waits_in_vain = join(outsider, &claimed, "1");
    let refusal = join(b, &members, "1").join().unwrap().err().unwrap();
    assert!(refusal.to_string().contains("invalid peer certificate"), "{refusal}");
}

#[test]
fn another_protocol_version_is_refused() {
    let (a, b, members) = pair();
    let (a, _b) = (join(a, &members, "1"), join(b, &members, "2"));
    let refusal = a.join().unwrap().err().unwrap().to_string();
    assert!(refusal.ends_with("it has protocol version 2, not 1"), "{refusal}");
}

#[test]
fn a_malformed_message_closes_the_link_at_both_ends() {
    let [(a, at_a), (b, at_b)] = connected();
    b.links().send(0, Lane::Urgent, Frame::new(&"not a number", Bytes::new()).unwrap());
    assert_eq!(at_a.recv_timeout(PATIENCE), Ok(Event::Unreachable(1)));
    assert_eq!(a.links().failure(1).unwrap(), "a message is malformed");
    assert_eq!(at_b.recv_timeout(PATIENCE), Ok(Event::Unreachable(0)));
}

#[tokio::test]
async fn a_stream_cut_anywhere_is_an_error() {
    let bytes = Frame::new(&"head", Bytes::from("body")).unwrap().into_chunks().concat();
    assert_eq!(Frame::read(&mut &bytes[..]).await.unwrap().into_body(), "body");
    for length in 0..bytes.len() {
        let error = Frame::read(&mut &bytes[..length]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
    }
}

#[tokio::test]
async fn huge_lengths_are_refused_before_allocating() {
    let error = Frame::read(&mut &[0xff; 8][..]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidData);
    assert!(codec::decode::<String>(&codec::encode(&(1_u64 << 40)).unwrap()).is_err());
}
