//! Members on loopback, within one process.

use std::io::{ErrorKind, Result};
use std::net::UdpSocket;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::{
    Answer, Authority, Frame, Handler, Identity, Lane, Link, Network, Role, Target, Watched, codec,
};

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, PartialEq)]
enum Event {
    Linked(String),
    Received(u32, Bytes),
    Lost(String),
}

impl Handler for mpsc::Sender<Event> {
    fn linked(&self, link: &Link) {
        let _ = self.send(Event::Linked(link.name().to_string()));
    }

    fn receive(&self, _: &Link, frame: Frame) -> Result<()> {
        let _ = self.send(Event::Received(frame.message()?, frame.into_body()));
        Ok(())
    }

    fn answer(&self, _: &Link, request: Frame) -> Answer {
        Box::pin(async move { Frame::new(&(request.message::<u32>()? + 1), request.into_body()) })
    }

    fn lost(&self, link: &Link) {
        let _ = self.send(Event::Lost(link.failure().unwrap().to_owned()));
    }
}

struct Member {
    network: Network,
    target: Target,
    events: mpsc::Receiver<Event>,
}

impl Member {
    fn new(identity: &Identity, version: &str) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap().to_string();
        let network = Network::new(socket, identity, version, 1, Watched::All).unwrap();
        let (handler, events) = mpsc::channel();
        network.serve(Arc::new(handler));
        let target = Target { name: identity.name.clone(), role: identity.role, address };
        Self { network, target, events }
    }

    fn of(authority: &Authority, name: &str) -> Self {
        Self::new(&authority.issue(name, Role::Node).unwrap(), "1")
    }

    fn next(&self) -> Event {
        self.events.recv_timeout(PATIENCE).unwrap()
    }

    fn link_to(&self, other: &Self) -> Link {
        self.network.links().dial(vec![other.target.clone()]);
        assert_eq!(self.next(), Event::Linked(other.target.name.to_string()));
        assert_eq!(other.next(), Event::Linked(self.target.name.to_string()));
        self.network.links().get(&other.target.name).unwrap()
    }

    /// Dials `target` until an attempt has failed for this `reason`.
    fn is_refused_by(&self, target: &Target, reason: &str) {
        let (links, start) = (self.network.links(), Instant::now());
        links.dial(vec![target.clone()]);
        while !links.failure(&target.name).contains(reason) {
            assert!(start.elapsed() < PATIENCE, "{}", links.failure(&target.name));
            std::thread::sleep(Duration::from_millis(5));
        }
        assert!(links.failure(&target.name).contains(&target.address));
        assert!(self.events.try_recv().is_err());
    }
}

fn pair() -> [Member; 2] {
    let authority = Authority::generate().unwrap();
    ["a", "b"].map(|name| Member::of(&authority, name))
}

#[test]
fn frames_arrive_whole_and_in_order() {
    let [a, b] = pair();
    let link = b.link_to(&a);
    let bodies = [0, 1, 6500, 3 << 20, 7].map(|size| Bytes::from_iter((0..size).map(|n| n as u8)));
    for (number, body) in (0_u32..).zip(&bodies) {
        link.send(Lane::Bulk, Frame::new(&number, body.clone()).unwrap());
    }
    for (number, body) in (0..).zip(bodies) {
        assert!(a.next() == Event::Received(number, body));
    }
}

#[test]
fn a_call_is_answered_or_fails() {
    let [a, b] = pair();
    let (link, runtime) = (b.link_to(&a), tokio::runtime::Runtime::new().unwrap());
    let call = |number: u32| runtime.block_on(link.call(Frame::new(&number, "x".into()).unwrap()));
    for number in 0..200 {
        assert_eq!(call(number).unwrap().message::<u32>().unwrap(), number + 1);
    }
    a.network.shut_down();
    assert_eq!(call(0).unwrap_err().to_string(), "the connection was closed");
}

#[test]
fn members_that_do_not_answer_only_hold_up_the_others_briefly() {
    let [one, other] = pair();
    let silent = [(); 4].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let target = |(number, socket): (usize, &UdpSocket)| Target {
        name: format!("silent{number}").into(),
        role: Role::Node,
        address: socket.local_addr().unwrap().to_string(),
    };
    let targets = silent.iter().enumerate().map(target).chain([other.target.clone()]);
    one.network.links().dial(targets.collect());
    assert_eq!(one.next(), Event::Linked(other.target.name.to_string()));
}

#[test]
fn an_outsider_is_refused_and_the_members_still_connect() {
    let (own, other) = (Authority::generate().unwrap(), Authority::generate().unwrap());
    let [a, b] = ["a", "b"].map(|name| Member::of(&own, name));
    // The authority's certificate is no secret, so the outsider may well trust the members.
    let authority = own.certificate.clone();
    let outsider =
        Member::new(&Identity { authority, ..other.issue("b", Role::Node).unwrap() }, "1");
    outsider.is_refused_by(&a.target, "invalid peer certificate");
    a.is_refused_by(&outsider.target, "invalid peer certificate");
    drop(outsider);
    b.link_to(&a);
}

#[test]
fn a_member_cannot_pose_as_another_or_as_the_coordinator() {
    let [a, b] = pair();
    a.is_refused_by(&Target { name: "c".into(), ..b.target.clone() }, "not valid for name");
    a.is_refused_by(&Target { role: Role::Coordinator, ..b.target.clone() }, "not valid for name");
}

#[test]
fn another_protocol_version_is_refused() {
    let authority = Authority::generate().unwrap();
    let b = Member::new(&authority.issue("b", Role::Node).unwrap(), "2");
    let a = Member::of(&authority, "a");
    b.is_refused_by(&a.target, "has protocol version");
}

#[test]
fn a_malformed_message_closes_the_link_at_both_ends_and_a_new_one_is_made() {
    let [a, b] = pair();
    let link = b.link_to(&a);
    link.send(Lane::Urgent, Frame::new(&"not a number", Bytes::new()).unwrap());
    assert_eq!(a.next(), Event::Lost("a message is malformed".into()));
    assert_eq!(b.next(), Event::Lost("the connection was closed".into()));
    assert!(b.link_to(&a).number() > link.number());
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
