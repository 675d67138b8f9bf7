//! The URLs of objects in S3 and of files on web servers.

use object_store::path::Path as Key;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use shardlift_plan::{Error, Result, shown_path};

use super::invalid_option;

/// It is not `Debug`, since a URL may hold a secret.
#[derive(Clone, Serialize, Deserialize)]
pub enum Address {
    /// The key has no slash at either end. Each of its characters stands for itself.
    S3 { bucket: String, key: String },
    /// The URL is in its normal form.
    Web { url: String, follows_redirects: bool },
}

impl Address {
    /// `None` for a local path.
    pub fn parse(path: &str) -> Result<Option<Self>> {
        let is_scheme = |it: &str| it.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let Some((scheme, rest)) = path.split_once("://").filter(|it| is_scheme(it.0)) else {
            return Ok(None);
        };
        let invalid = || invalid_option(format!("invalid URL \"{}\"", shown_path(path)));
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
        if host.split('?').next().is_some_and(|host| host.contains('@')) {
            return Err(Error::unsupported("a user or password in a URL")
                .with_hint("Use a signed URL, or for S3 the AWS_ environment variables."));
        }
        Ok(Some(match &*scheme.to_ascii_lowercase() {
            "s3" | "s3a" => {
                let is_valid = host.starts_with(|it: char| it.is_ascii_alphanumeric())
                    && host.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_".contains(&it));
                let key = Key::parse(key).ok().filter(|_| is_valid).ok_or_else(invalid)?;
                Self::S3 { bucket: host.to_owned(), key: key.into() }
            }
            "http" | "https" => {
                let mut url = Url::parse(path).map_err(|_| invalid())?;
                url.set_fragment(None);
                Self::Web { url: url.into(), follows_redirects: true }
            }
            _ => return Err(Error::unsupported(format_args!("a file at a {scheme}:// address"))),
        }))
    }

    /// Whether it is `prefix`, or lies in that folder.
    pub fn is_within(&self, prefix: &Self) -> bool {
        let is_below = |path: &str, folder: &str| {
            let folder = folder.trim_end_matches('/');
            let rest = path.strip_prefix(folder);
            folder.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        match (self, prefix) {
            (Self::S3 { bucket, key }, Self::S3 { bucket: allowed, key: folder }) => {
                bucket == allowed && is_below(key, folder)
            }
            (Self::Web { url, .. }, Self::Web { url: folder, .. }) => {
                let path = url.split('?').next().unwrap_or(url);
                // Some servers decode a path before they resolve it.
                let climbs = percent_decode_str(path).decode_utf8_lossy().contains("..");
                !climbs && is_below(path, folder)
            }
            _ => false,
        }
    }

    /// Decoded, and without parameters.
    pub fn path(&self) -> String {
        match self {
            Self::S3 { key, .. } => key.clone(),
            Self::Web { url, .. } => {
                percent_decode_str(url.split('?').next().unwrap_or(url)).decode_utf8_lossy().into()
            }
        }
    }

    pub fn forbid_redirects(&mut self) {
        if let Self::Web { follows_redirects, .. } = self {
            *follows_redirects = false;
        }
    }
}

/// How the keys in a folder of a bucket start.
pub fn folder_prefix(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}
