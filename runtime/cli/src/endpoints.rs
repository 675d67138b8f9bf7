//! HTTP for supervisors and for Prometheus: `/live`, `/health` and `/metrics`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::fmt::Write;
use std::net::{self, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{future, io, thread};

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use shardlift::{Error, Figure, Result, Sample, SqlState};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::logging;

/// With one more, the oldest is closed. Turning the new one away would let silent connections make
/// a healthy process look dead.
const MAX_CONNECTIONS: usize = 64;

/// For a connection, which has one request.
const TIMEOUT: Duration = Duration::from_secs(10);

const MAX_REQUEST_BYTES: usize = 16 << 10;

/// After a failure to accept, such as a lack of file descriptors.
const PAUSE: Duration = Duration::from_millis(50);

/// What the endpoints tell about. Neither method may wait for a query or the network.
pub trait Subject: Send + Sync + 'static {
    /// Fails, with the reason, if the process should be given no work.
    fn health(&self) -> Result<()>;

    fn figures(&self) -> Vec<Figure>;
}

/// Answers on a thread of its own. Dropping it ends that, and drops the subject.
pub struct Endpoints {
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
}

impl Endpoints {
    /// Listens on the first of `addresses` that is free. Each is `HOST:PORT`.
    pub fn start(addresses: &[&str], subject: impl Subject) -> Result<Self> {
        Self::bind(addresses, Arc::new(subject)).map_err(|cause| {
            let message = format!("could not listen for HTTP on \"{}\": {cause}", addresses[0]);
            Error::new(SqlState::IO_ERROR, message)
        })
    }

    fn bind(addresses: &[&str], subject: Arc<dyn Subject>) -> io::Result<Self> {
        let mut resolved = Vec::new();
        for address in addresses {
            resolved.extend(net::ToSocketAddrs::to_socket_addrs(address)?);
        }
        let listener = net::TcpListener::bind(&*resolved)?;
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        let (address, (stop, stopped)) = (listener.local_addr()?, oneshot::channel::<()>());
        runtime.spawn(accept(listener, subject));
        let thread = thread::Builder::new().name("http".into());
        let thread = thread.spawn(move || _ = runtime.block_on(stopped))?;
        Ok(Self { address, running: Some((stop, thread)) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Endpoints {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

async fn accept(listener: TcpListener, subject: Arc<dyn Subject>) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE).await;
            continue;
        };
        open.retain(|task| !task.is_finished());
        if open.len() >= MAX_CONNECTIONS {
            open.pop_front().inspect(|oldest| oldest.abort());
        }
        open.push_back(tokio::spawn(attend(socket, subject.clone())));
    }
}

async fn attend(socket: TcpStream, subject: Arc<dyn Subject>) {
    let service = service_fn(|request: hyper::Request<_>| {
        let response = answer(request.method(), request.uri().path(), &*subject);
        future::ready(Ok::<_, Infallible>(response))
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
    // Whatever goes wrong is the client's business.
    _ = tokio::time::timeout(TIMEOUT, http.serve_connection(TokioIo::new(socket), service)).await;
}

fn answer(method: &Method, path: &str, subject: &dyn Subject) -> Response<String> {
    let (status, text) = match path {
        _ if !matches!(*method, Method::GET | Method::HEAD) => {
            (StatusCode::METHOD_NOT_ALLOWED, String::new())
        }
        "/metrics" => (StatusCode::OK, exposition(subject)),
        "/health" if let Err(error) = subject.health() => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("{}\n", error.message()))
        }
        "/health" | "/live" => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "There are /live, /health and /metrics.\n".into()),
    };
    let mut response = Response::new(text);
    *response.status_mut() = status;
    let headers = [
        // The version is that of Prometheus' text format.
        (CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (ALLOW, "GET, HEAD"),
    ];
    response.headers_mut().extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
    response
}

fn exposition(subject: &dyn Subject) -> String {
    let (is_healthy, dropped) = (subject.health().is_ok(), logging::dropped_lines());
    let common = [
        Figure::new("healthy", "Whether /health succeeds.", is_healthy.into()),
        Figure::new("log_lines_dropped_total", "Lines that nobody read in time.", dropped as f64),
    ];
    let mut text = String::new();
    for Figure { name, help, kind, samples } in common.into_iter().chain(subject.figures()) {
        _ = writeln!(text, "# HELP shardlift_{name} {help}\n# TYPE shardlift_{name} {kind}");
        for Sample { suffix, label, value } in samples {
            let label = label.map(|(label, key)| {
                let key = key.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                format!("{{{label}=\"{key}\"}}")
            });
            _ = writeln!(text, "shardlift_{name}{suffix}{} {value}", label.unwrap_or_default());
        }
    }
    text
}
