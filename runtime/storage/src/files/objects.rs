//! Whole objects by name, in a local folder or below a prefix in S3.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use shardlift_builtins::workers::Stop;
use shardlift_plan::{Error, Result, shown_path};

use super::address::{Address, folder_prefix};
use super::location::unreadable;
use super::remote::{self, Object};
use super::write::{occupied, unwritable};
use super::{FileAccess, invalid_option};

/// Its methods wait for the disk or the network. A name is a relative path, with `/` as separator.
pub struct Objects {
    root: String,
    access: FileAccess,
}

impl Objects {
    /// `root` need not exist yet.
    pub fn at(root: &str, access: &FileAccess) -> Result<Self> {
        if let Some(Address::Web { .. }) = access.admit(root)? {
            return Err(Error::unsupported("a folder on a web server"));
        }
        Ok(Self { root: root.trim_end_matches('/').to_owned(), access: access.clone() })
    }

    /// The object's path, and its address if that is a URL.
    fn locate(&self, name: &str) -> Result<(String, Option<Address>)> {
        if name.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(invalid_option(format!("\"{name}\" is not the name of a file")));
        }
        let path = format!("{}/{name}", self.root);
        self.access.admit(&path).map(|address| (path, address))
    }

    /// Stores the `size` bytes of `contents` durably, and whole or not at all.
    pub fn put(&self, name: &str, contents: &mut dyn Read, size: u64, stop: &Stop) -> Result<()> {
        let (path, address) = self.locate(name)?;
        let stored = match address {
            Some(address) => remote::upload(&address, contents, size, stop),
            None => replace(path.as_ref(), contents, size),
        };
        stored.map_err(|error| unwritable(&shown_path(&path), &error))
    }

    pub fn get(&self, name: &str) -> Result<Box<dyn Read + Send>> {
        let (path, address) = self.locate(name)?;
        let open = || match address {
            Some(address) => Object::find(&address)?.stream(),
            None => Ok(Box::new(File::open(&path)?) as Box<dyn Read + Send>),
        };
        open().map_err(|error| unreadable(&shown_path(&path), &error))
    }

    /// Every name at any depth, in order, and its object's size.
    pub fn list(&self) -> Result<Vec<(String, u64)>> {
        self.list_until(|_| false)
    }

    /// It may end at an object of whose size `is_last` holds.
    fn list_until(&self, is_last: fn(u64) -> bool) -> Result<Vec<(String, u64)>> {
        let mut found = Vec::new();
        let listed = match self.access.admit(&format!("{}/", self.root))? {
            Some(Address::S3 { bucket, key: folder }) => {
                Object::list(&bucket, &folder_prefix(&folder)).map(|all| {
                    let name = |key: &str| key[folder.len()..].trim_start_matches('/').to_owned();
                    found.extend(all.iter().map(|(key, object)| (name(key), object.size)));
                })
            }
            _ => walk(&PathBuf::from(format!("{}/", self.root)), "", is_last, &mut found),
        };
        listed.map_err(|error| unreadable(&shown_path(&self.root), &error))?;
        found.sort();
        Ok(found)
    }

    /// Fails if an object has contents. An empty one may only mark a folder.
    pub fn check_empty(&self) -> Result<()> {
        let is_empty = self.list_until(|size| size > 0)?.iter().all(|(_, size)| *size == 0);
        if is_empty { Ok(()) } else { Err(occupied(&shown_path(&self.root))) }
    }

    /// It is no error if there is no such object.
    pub fn delete(&self, name: &str) -> Result<()> {
        let (path, address) = self.locate(name)?;
        match address.map_or_else(|| fs::remove_file(&path), |it| remote::delete(&it)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(unwritable(&shown_path(&path), &error))
            }
            _ => Ok(()),
        }
    }
}

fn replace(path: &Path, contents: &mut dyn Read, size: u64) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    if io::copy(&mut contents.take(size), &mut file)? < size {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    file.as_file().sync_data()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

/// Follows no links.
fn walk(
    folder: &Path,
    prefix: &str,
    is_last: fn(u64) -> bool,
    found: &mut Vec<(String, u64)>,
) -> io::Result<()> {
    if !folder.try_exists()? {
        return Ok(());
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        match entry.metadata()? {
            metadata if metadata.is_dir() => {
                walk(&entry.path(), &format!("{name}/"), is_last, found)?
            }
            metadata => found.push((name, metadata.len())),
        }
        if found.last().is_some_and(|&(_, size)| is_last(size)) {
            break;
        }
    }
    Ok(())
}

#[test]
fn a_folder_keeps_whole_objects() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("new");
    let objects = Objects::at(root.to_str().unwrap(), &FileAccess::default()).unwrap();
    assert_eq!(objects.list().unwrap(), []);
    objects.put("a/b", &mut &b"first"[..], 5, &Stop::default()).unwrap();
    objects.put("c", &mut &b""[..], 0, &Stop::default()).unwrap();
    objects.put("a/b", &mut &b"cut"[..], 9, &Stop::default()).unwrap_err();
    objects.put("../d", &mut &b""[..], 0, &Stop::default()).unwrap_err();
    assert_eq!(io::read_to_string(objects.get("a/b").unwrap()).unwrap(), "first");
    assert_eq!(objects.list().unwrap(), [("a/b".to_owned(), 5), ("c".to_owned(), 0)]);
    objects.delete("c").and_then(|()| objects.delete("c")).unwrap();
    assert_eq!(objects.get("c").err().unwrap().code().as_str(), "58P01");
}
