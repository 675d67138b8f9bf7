//! Seeded faults of every member under a [load](super::load) whose totals are checked.

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use shardlift_bench::hosts::lab::Lab;
use shardlift_bench::hosts::members::{COORDINATORS, Members};

use super::load::Load;
use super::{await_answer, await_settled, init};

const NODES: [&str; 3] = ["w1", "w2", "w3"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Blow {
    Kill,
    Stop,
    /// From all others.
    Isolate,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// Until its copies are rebuilt and writes go on.
    Node(Blow),
    /// Until the standby has been promoted.
    Coordinator(Blow),
    /// For a moment, or for about as long as it takes to notice.
    Passing(Blow),
    /// Between two nodes that the coordinator still reaches.
    Split,
}

const FAULTS: [Fault; 10] = [
    Fault::Node(Blow::Kill),
    Fault::Coordinator(Blow::Kill),
    Fault::Node(Blow::Stop),
    Fault::Passing(Blow::Kill),
    Fault::Coordinator(Blow::Stop),
    Fault::Passing(Blow::Stop),
    // The rest need namespaces.
    Fault::Node(Blow::Isolate),
    Fault::Coordinator(Blow::Isolate),
    Fault::Passing(Blow::Isolate),
    Fault::Split,
];

struct Trial {
    load: Load,
    members: Members,
    /// Of the coordinator, among [`COORDINATORS`].
    leader: usize,
    slowest_notice: Duration,
}

/// One fault for each seed, on one cluster. Gives the longest that a dead node went unnoticed.
fn run(seeds: Range<u64>, loss: Option<u32>) -> Duration {
    let mut members = init(&[&NODES[..], &COORDINATORS[1..]].concat(), loss);
    let load = Load::start(members.start_all().unwrap());
    let mut trial = Trial { load, members, leader: 0, slowest_notice: Duration::ZERO };
    let faults = &FAULTS[..if loss.is_some() { FAULTS.len() } else { 6 }];
    for seed in seeds.clone() {
        let (fault, mut random) =
            (faults[seed as usize % faults.len()], SmallRng::seed_from_u64(seed));
        println!("seed {seed}: {fault:?}");
        sleep(Duration::from_millis(random.random_range(0..300)));
        trial.suffer(fault, &mut random);
        trial.recover();
    }
    let Trial { load, slowest_notice, .. } = trial;
    println!("seeds {seeds:?}: {:?}, noticed within {slowest_notice:.2?}", load.finish());
    slowest_notice
}

impl Trial {
    fn lab(&self) -> &Lab {
        self.members.lab.as_ref().unwrap()
    }

    fn client(&self) -> postgres::Client {
        self.members.door(COORDINATORS[self.leader]).unwrap().connect().unwrap()
    }

    fn strike(&mut self, name: &str, blow: Blow) {
        match blow {
            Blow::Kill => self.members.kill(name),
            Blow::Stop => self.members.signal(name, libc::SIGSTOP),
            Blow::Isolate => self.lab().isolate(name),
        }
        .unwrap();
    }

    fn lift(&mut self, name: &str, blow: Blow) {
        match blow {
            Blow::Kill => self.members.start(name),
            Blow::Stop => self.members.signal(name, libc::SIGCONT),
            Blow::Isolate => self.lab().heal(),
        }
        .unwrap();
    }

    fn suffer(&mut self, fault: Fault, random: &mut SmallRng) {
        let nodes: Vec<_> = NODES.choose_multiple(random, 2).collect();
        let duration = Duration::from_millis(random.random_range(0..5500));
        match fault {
            Fault::Node(blow) => {
                let mut client = self.client();
                self.strike(nodes[0], blow);
                let struck = Instant::now();
                await_answer(
                    &mut client,
                    "SELECT name FROM system.nodes WHERE NOT is_up",
                    nodes[0],
                );
                self.slowest_notice = self.slowest_notice.max(struck.elapsed());
                self.load.await_progress();
                self.lift(nodes[0], blow);
            }
            Fault::Coordinator(blow) => self.replace_coordinator(blow),
            Fault::Passing(blow) => {
                let name = [nodes[0], nodes[0], COORDINATORS[0], COORDINATORS[1]]
                    .choose(random)
                    .copied()
                    .unwrap();
                self.strike(name, blow);
                sleep(duration);
                self.lift(name, blow);
            }
            Fault::Split => {
                self.lab().cut(nodes[0], nodes[1]).unwrap();
                await_answer(
                    &mut self.client(),
                    "SELECT count(*) FROM system.nodes WHERE NOT is_up",
                    "1",
                );
                self.load.await_progress();
                self.lab().heal().unwrap();
            }
        }
    }

    fn replace_coordinator(&mut self, blow: Blow) {
        let (old, new) = (COORDINATORS[self.leader], COORDINATORS[1 - self.leader]);
        self.strike(old, blow);
        self.members.promote(new).unwrap();
        self.leader = 1 - self.leader;
        self.load.redirect(self.members.door(new).unwrap());
        if blow != Blow::Kill {
            // Its clients are still with it, in the middle of whatever they were doing.
            self.lift(old, blow);
            assert_eq!(self.members.end_of(old).unwrap().code(), Some(1));
        }
        self.load.await_progress();
        self.members.start(old).unwrap();
    }

    /// Waits until the cluster could take any next fault.
    fn recover(&mut self) {
        self.load.redirect(self.members.door(COORDINATORS[self.leader]).unwrap());
        self.load.await_progress();
        let mut client = self.client();
        await_settled(&mut client, NODES.len());
        await_answer(&mut client, "SELECT standby_state FROM system.cluster", "following");
        self.load.await_progress();
    }
}

#[test]
fn no_fault_loses_a_commit_or_gives_a_wrong_answer() {
    run(0..6, None);
}

/// `SEEDS=a..b` chooses others than the first 200.
#[cfg(feature = "long")]
mod long {
    use super::*;

    /// Most of a fault is waiting, so several clusters run at once.
    const CLUSTERS: usize = 4;

    /// The tables grow, and each read checks all of them.
    const FAULTS_PER_CLUSTER: usize = 10;

    fn run_all(loss: Option<u32>) {
        let seeds = crate::support::chosen_seeds(0..200);
        let firsts = std::sync::Mutex::new(seeds.clone().step_by(FAULTS_PER_CLUSTER));
        let next = || firsts.lock().unwrap().next();
        let work = || {
            while let Some(first) = next() {
                let notice = run(first..seeds.end.min(first + FAULTS_PER_CLUSTER as u64), loss);
                assert!(
                    notice < Duration::from_secs(5),
                    "a dead node went unnoticed for {notice:?}"
                );
            }
        };
        std::thread::scope(|scope| (0..CLUSTERS).for_each(|_| _ = scope.spawn(work)));
    }

    #[test]
    fn on_loopback() {
        run_all(None);
    }

    #[test]
    #[ignore = "needs root, ip and nft; .ci/namespaces runs it"]
    fn across_namespaces_that_lose_packets() {
        run_all(Some(2));
    }

    #[test]
    #[ignore = "needs root, ip and nft; .ci/namespaces runs it"]
    fn across_namespaces_start_up_names_a_pair_that_cannot_talk() {
        let mut members = init(&NODES, Some(0));
        members.lab.as_ref().unwrap().cut("w1", "w3").unwrap();
        NODES.iter().chain(&COORDINATORS[..1]).try_for_each(|name| members.start(name)).unwrap();
        assert_eq!(members.end_of("coordinator").unwrap().code(), Some(1));
        let (log, address) = (members.log("coordinator"), members.address("w1"));
        assert!(
            log.contains(&format!("no answer from {address}")) && log.contains("\"w3\" that tried"),
            "{log}"
        );
    }
}
