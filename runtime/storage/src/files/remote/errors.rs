//! What the library's errors mean, and how much of them may be shown.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};
use std::iter::successors;

use object_store::RetryError;

fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    successors(Some(error as &(dyn StdError + 'static)), |&error| error.source())
}

fn reply(error: &object_store::Error) -> Option<(reqwest::StatusCode, &str)> {
    let failure = causes(error).find_map(|cause| cause.downcast_ref::<RetryError>())?;
    Some((failure.status()?, failure.body().unwrap_or("")))
}

/// An empty file has no first byte.
pub fn refuses_range(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotSupported { .. })
        || reply(error).is_some_and(|it| it.0 == reqwest::StatusCode::RANGE_NOT_SATISFIABLE)
}

/// What may be told of an error: a reply's status and S3's code for it, or else the first cause.
pub fn told(error: object_store::Error) -> io::Error {
    let Some((status, body)) = reply(&error) else {
        return io::Error::other(
            causes(&error).last().map(|it| it.to_string()).unwrap_or_default(),
        );
    };
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    let code = code.filter(|(code, _)| code.bytes().all(|byte| byte.is_ascii_alphabetic()));
    let code = code.map(|(code, _)| format!(" ({code:.40})")).unwrap_or_default();
    let kind = match status.as_u16() {
        404 if !code.contains("NoSuchBucket") => ErrorKind::NotFound,
        401 | 403 => ErrorKind::PermissionDenied,
        _ => ErrorKind::Other,
    };
    io::Error::new(kind, format!("the server answered {status}{code}"))
}
