//! One member's socket and I/O threads.

use std::io::Result;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use crate::handshake::Handshake;
use crate::{Handler, Identity, Links, Watched};

/// Handlers decode and drop deeply nested messages. Untouched stack costs nothing.
const STACK_BYTES: usize = 64 << 20;

/// How long the news that a member has shut down may take to go out.
const FAREWELL: Duration = Duration::from_millis(200);

/// Dropping it closes its links, on any thread.
pub struct Network {
    links: Links,
    runtime: Option<Runtime>,
}

impl Network {
    /// Only members with the same protocol `version` connect.
    pub fn new(
        socket: UdpSocket,
        identity: &Identity,
        version: &str,
        io_threads: usize,
        watched: Watched,
    ) -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(io_threads).thread_name("io").thread_stack_size(STACK_BYTES);
        let runtime = builder.enable_all().build()?;
        let handshake = {
            let _inside = runtime.enter();
            Handshake::new(socket, identity, version, watched)?
        };
        Ok(Self { links: Links::new(handshake, runtime.handle().clone()), runtime: Some(runtime) })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        self.links.endpoint().local_addr()
    }

    pub fn links(&self) -> &Links {
        &self.links
    }

    /// Starts to answer. Call it once, before [dialing](Links::dial).
    pub fn serve(&self, handler: Arc<dyn Handler>) {
        self.links.serve(handler);
    }

    /// Closes its links, and waits until the others have probably heard of that.
    pub fn shut_down(&self) {
        self.links.stop();
        let idle =
            async { tokio::time::timeout(FAREWELL, self.links.endpoint().wait_idle()).await };
        let _ = self.runtime.as_ref().map(|runtime| runtime.block_on(idle));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.links.stop();
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
