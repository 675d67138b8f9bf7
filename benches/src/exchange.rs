//! What moving bytes between nodes costs: plain TCP, the cluster's QUIC link, and a whole exchange.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::num::NonZeroUsize;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use shardlift::{Database, Options};
use shardlift_net::{
    Answer, Authority, Frame, Handler, Lane, Link, Network, Role, Target, Watched,
};

use crate::engines::Setup;
use crate::servers::HOST;

/// An exchange's parcels are of about this size, and by default so many may be under way.
const PARCEL_BYTES: usize = 128 << 10;
const WINDOW: usize = 32;

/// A query's table has no more, and is read as often as it takes.
const TABLE_BYTES: usize = 256 << 20;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Exchange {
    /// How much each run moves
    #[arg(long, value_name = "N", default_value = "1024")]
    pub megabytes: NonZeroUsize,
}

/// One run. Its CPU time is that of both ends, the system's share included.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub bytes: u64,
    pub time: Duration,
    pub cpu: Duration,
}

pub struct Figures(pub [(&'static str, Cost); 3]);

impl Exchange {
    pub fn measure(&self, setup: &Setup, repeat: usize) -> Result<Figures> {
        let bytes = self.megabytes.get() << 20;
        let parcel = Bytes::from_iter((0..PARCEL_BYTES).map(|_| rand::random::<u8>()));
        let parcels = bytes / PARCEL_BYTES;
        Ok(Figures([
            ("Plain TCP", best(repeat, || over_tcp(&parcel, parcels))?),
            ("QUIC with TLS", best(repeat, || over_quic(&parcel, parcels))?),
            ("A redistributing query", of_a_query(setup, bytes, repeat)?),
        ]))
    }
}

fn best(repeat: usize, mut run: impl FnMut() -> Result<Cost>) -> Result<Cost> {
    let costs = (0..repeat).map(|_| run()).collect::<Result<Vec<_>>>()?;
    costs.into_iter().min_by_key(|cost| cost.time).context("there is no run")
}

/// `work` runs both ends in this process, and gives the bytes that have arrived.
fn timed(work: impl FnOnce() -> Result<u64>) -> Result<Cost> {
    let (start, before) = (Instant::now(), cpu_time());
    let bytes = work()?;
    Ok(Cost { bytes, time: start.elapsed(), cpu: cpu_time() - before })
}

fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn over_tcp(parcel: &[u8], parcels: usize) -> Result<Cost> {
    let listener = TcpListener::bind((HOST, 0))?;
    let mut sender = TcpStream::connect(listener.local_addr()?)?;
    let (mut receiver, mut buffer) = (listener.accept()?.0, vec![0; parcel.len()]);
    timed(|| {
        thread::scope(|scope| {
            scope.spawn(move || (0..parcels).try_for_each(|_| sender.write_all(parcel)));
            (0..parcels).try_for_each(|_| receiver.read_exact(&mut buffer))?;
            Ok((parcels * parcel.len()) as u64)
        })
    })
}

/// Hands on its link, and returns credit for each half of the window as an exchange does.
struct End {
    links: mpsc::Sender<Link>,
    credits: mpsc::Sender<()>,
}

impl Handler for End {
    fn linked(&self, link: &Link) {
        _ = self.links.send(link.clone());
    }

    fn receive(&self, from: &Link, frame: Frame) -> io::Result<()> {
        match (frame.message::<bool>()?, frame.into_body().is_empty()) {
            (_, true) => _ = self.credits.send(()),
            (true, false) => from.send(Lane::Urgent, Frame::new(&false, Bytes::new())?),
            (false, false) => {}
        }
        Ok(())
    }

    fn answer(&self, _: &Link, request: Frame) -> Answer {
        Box::pin(std::future::ready(Ok(request)))
    }
}

fn over_quic(parcel: &Bytes, parcels: usize) -> Result<Cost> {
    let (authority, (links, linked), (credits, credited)) =
        (Authority::generate()?, mpsc::channel(), mpsc::channel());
    let start = |name| -> Result<Network> {
        let identity = authority.issue(name, Role::Node)?;
        let network = Network::new(UdpSocket::bind((HOST, 0))?, &identity, "", 1, Watched::All)?;
        network.serve(Arc::new(End { links: links.clone(), credits: credits.clone() }));
        Ok(network)
    };
    let (sender, receiver) = (start("sender")?, start("receiver")?);
    let address = receiver.address()?.to_string();
    sender.links().dial(vec![Target { name: "receiver".into(), role: Role::Node, address }]);
    // Either end of the link will do.
    let link = linked.recv_timeout(PATIENCE)?;
    timed(|| {
        let (halves, half) = (parcels.div_ceil(WINDOW / 2), WINDOW / 2);
        for sent in 0..halves + 2 {
            if sent >= 2 {
                credited.recv_timeout(PATIENCE)?;
            }
            for number in (1..=half).filter(|_| sent < halves) {
                link.send(Lane::Bulk, Frame::new(&(number == half), parcel.clone())?);
            }
        }
        Ok((halves * half * parcel.len()) as u64)
    })
}

/// Two nodes scan random floats, which no coding shrinks, and send half of them to each other.
fn of_a_query(setup: &Setup, bytes: usize, repeat: usize) -> Result<Cost> {
    let node_executable = Some(setup.binary.clone());
    let options =
        Options { nodes: Some(2), threads: Some(1), node_executable, ..Options::default() };
    let (mut connection, rows) =
        (Database::temporary(&options)?.connect(), bytes.min(TABLE_BYTES) / 32);
    connection.execute(&format!(
        "CREATE TABLE t AS SELECT (n % 1000)::int AS k, random() AS a, random() AS b,
        random() AS c, random() AS d FROM generate_series(1, {rows}) n DISTRIBUTED RANDOMLY"
    ))?;
    connection.execute("SET aggregate_phases = one")?;
    best(repeat, || {
        let mut cost = Cost::default();
        while cost.bytes < bytes as u64 {
            let start = Instant::now();
            let mut groups =
                connection.query("SELECT sum(a), sum(b), sum(c), sum(d) FROM t GROUP BY k")?;
            groups.by_ref().try_for_each(|batch| batch.map(drop))?;
            let metrics = groups.metrics();
            ensure!(
                metrics.rows_received >= rows as u64,
                "the query did not redistribute its rows"
            );
            cost.bytes += metrics.bytes_exchanged;
            cost.time += start.elapsed();
            cost.cpu += metrics.cpu_time;
        }
        Ok(cost)
    })
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:24}{:>8}{:>22}", "", "GB/s", "CPU seconds per GB")?;
        self.0.iter().try_for_each(|(name, Cost { bytes, time, cpu })| {
            let gigabytes = *bytes as f64 / 1e9;
            let (speed, cost) = (gigabytes / time.as_secs_f64(), cpu.as_secs_f64() / gigabytes);
            write!(f, "\n{name:24}{speed:8.2}{cost:22.2}")
        })
    }
}
