//! Moves rows from the instances of one fragment to those of another.
//!
//! Each sending instance has an [`Outbox`] and each receiving one an [`Inbox`]. They own no socket
//! and no clock: they talk in [`Signal`]s, which a [`Post`] carries.
//!
//! A sender waits when a receiver holds a full buffer of its rows. That alone would deadlock: an
//! instance that has not begun to read may be waiting, by way of other nodes, for one that has,
//! and which starves while the sender waits. So once any receiver is running, only running
//! receivers make the sender wait, and the others buffer what comes.

mod inbox;
mod merge;
mod narrow;
mod outbox;
mod parcel;
mod receiver;
mod repeated;
mod sender;
mod skew;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardlift_plan::{Column, ColumnId, Error, JoinFilterId, Result};

use crate::filters::Keys;
use crate::message::Cargo;

pub(crate) use inbox::Inbox;
pub(crate) use merge::Merge;
pub(crate) use outbox::Outbox;
pub(crate) use parcel::ALIGNMENT;
pub use parcel::Parcel;
pub(crate) use receiver::Receiver;
pub(crate) use sender::{Routing, Sender, width};

#[derive(Serialize, Deserialize)]
pub(crate) enum Signal {
    Rows(Parcel),
    /// The sender has finished, after so many rows for this receiver. The last of them come along,
    /// since for few rows a message costs more than they do.
    End {
        rows: u64,
        last: Option<Parcel>,
    },
    /// The sender has had to wait, and from now on needs to know who is running.
    Waiting,
    Reply(Reply),
    /// From an instance of the fragment to the scans that use its join filter.
    Keys(JoinFilterId, #[serde(skip)] Keys),
    /// From an instance of the fragment to those that want the dictionaries of its scans.
    Entries(#[serde(skip)] Bytes),
}

impl Signal {
    /// Its bulk, which travels apart from the rest.
    pub fn body(&mut self) -> Option<&mut Bytes> {
        match self {
            Self::Rows(parcel) | Self::End { last: Some(parcel), .. } => parcel.body(),
            Self::Keys(_, Cargo::Encoded(body)) | Self::Entries(body) => Some(body),
            _ => None,
        }
    }

    /// Whether it may overtake the earlier signals of its sender.
    pub fn stands_alone(&self) -> bool {
        match self {
            Self::Rows(_) => false,
            Self::End { rows, last } => *rows == last.as_ref().map_or(0, |parcel| parcel.rows),
            _ => true,
        }
    }
}

/// From a receiver to a sender.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Reply {
    Running,
    /// So many bytes have left the receiver's buffer.
    Credit(u64),
    /// No more rows are wanted.
    Enough,
}

/// Carries a signal to the exchange's other end on a member. It may deliver before it returns, so
/// no lock is held while calling it.
pub(crate) type Post = Arc<dyn Fn(usize, Signal) + Send + Sync>;

fn position(columns: &[Column], id: ColumnId) -> Result<usize> {
    let position = columns.iter().position(|column| column.id == id);
    position.ok_or_else(|| Error::internal("an exchange lacks one of its key columns"))
}
