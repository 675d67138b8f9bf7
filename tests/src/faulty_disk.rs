//! A file system that suffers one fault, for the processes of the fault tests.
//!
//! The test describes the fault in a folder that `SHARDLIFT_FAULT` names. All processes of a
//! cluster take turns there and count their operations together. Syncs are only recorded: the
//! folder gets a copy of all that would survive a power cut.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, process};

use shardlift_storage::{FileSystem, RealFileSystem, replace_file_system};

struct FaultyDisk {
    control: PathBuf,
    database: PathBuf,
    fault: String,
    /// Whether operations on segments are counted, or the others.
    among_segments: bool,
    /// The fault comes at the first operation from this one on that it can strike.
    step: u64,
    /// Which process is killed, in the order of their start.
    victim: usize,
}

/// One operation's exclusive turn.
struct Turn<'a> {
    disk: &'a FaultyDisk,
    is_due: bool,
    _lock: File,
}

pub fn install_if_asked() {
    let Some(control) = env::var_os("SHARDLIFT_FAULT").map(PathBuf::from) else { return };
    let plan = fs::read_to_string(control.join("plan")).unwrap();
    let [fault, place, step, victim] = plan.split(' ').collect::<Vec<_>>()[..] else { panic!() };
    append(&control.join("processes"), &format!("{}\n", process::id()));
    replace_file_system(Box::new(FaultyDisk {
        database: control.with_file_name("database"),
        control,
        fault: fault.to_owned(),
        among_segments: place == "segments",
        step: step.parse().unwrap(),
        victim: victim.parse().unwrap(),
    }));
}

fn append(path: &Path, text: &str) -> u64 {
    let mut file = OpenOptions::new().create(true).append(true).open(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file.metadata().unwrap().len()
}

fn error<T>(code: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(code))
}

fn allocated(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| allocated(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.blocks() * 512),
    }
}

impl FaultyDisk {
    fn turn(&self, path: &Path) -> Turn<'_> {
        let lock = File::open(self.control.join("plan")).unwrap();
        lock.lock().unwrap();
        let is_segment = path.starts_with(self.database.join("segments"));
        let count =
            append(&self.control.join(if is_segment { "segments" } else { "catalog" }), ".");
        let is_due = is_segment == self.among_segments && count > self.step;
        let turn = Turn { disk: self, is_due, _lock: lock };
        if turn.strikes("kill") {
            self.kill(self.victim);
        } else if turn.strikes("power_cut") || self.has_struck("power_cut") {
            self.kill(0);
            // SAFETY: `raise` touches no memory.
            unsafe { libc::raise(libc::SIGKILL) };
        } else if turn.strikes("full_disk") {
            fs::write(self.control.join("capacity"), allocated(&self.database).to_string())
                .unwrap();
        }
        turn
    }

    fn has_struck(&self, fault: &str) -> bool {
        self.fault == fault && self.control.join("struck").exists()
    }

    fn kill(&self, victim: usize) {
        let processes = fs::read_to_string(self.control.join("processes")).unwrap();
        let processes: Vec<_> = processes.lines().collect();
        let id = processes[victim % processes.len()].parse().unwrap();
        // SAFETY: `kill` touches no memory, and the id is that of a member of this cluster.
        unsafe { libc::kill(id, libc::SIGKILL) };
    }

    /// Overwriting takes no space.
    fn has_room(&self, file: &File, offset: u64, length: u64) -> bool {
        let Ok(capacity) = fs::read_to_string(self.control.join("capacity")) else { return true };
        // SAFETY: `lseek` touches no memory, and the product uses no file's position.
        let hole = unsafe { libc::lseek(file.as_raw_fd(), offset as i64, libc::SEEK_HOLE) };
        hole >= (offset + length) as i64
            || allocated(&self.database) + length <= capacity.parse().unwrap()
    }
}

impl Turn<'_> {
    /// True only once.
    fn strikes(&self, fault: &str) -> bool {
        let Self { disk, is_due, .. } = self;
        *is_due && disk.fault == fault && File::create_new(disk.control.join("struck")).is_ok()
    }
}

impl FileSystem for FaultyDisk {
    fn write(&self, path: &Path, file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        let turn = self.turn(path);
        let half = || RealFileSystem.write(path, file, offset, &bytes[..bytes.len().div_ceil(2)]);
        if turn.strikes("failed_write") {
            return half().and(error(libc::EIO));
        } else if turn.strikes("short_write") || self.has_struck("short_write") {
            return half();
        } else if !self.has_room(file, offset, bytes.len() as u64) {
            return error(libc::ENOSPC);
        }
        RealFileSystem.write(path, file, offset, bytes)
    }

    fn resize(&self, path: &Path, file: &File, length: u64) -> io::Result<()> {
        let turn = self.turn(path);
        if turn.strikes("failed_write") { error(libc::EIO) } else { file.set_len(length) }
    }

    fn sync(&self, path: &Path, _: &File) -> io::Result<()> {
        let (turn, name) = (self.turn(path), path.file_name().unwrap());
        let (lost, copy) = (self.control.join("lost"), self.control.join("copy"));
        if turn.strikes("failed_sync") {
            fs::write(lost, name.as_encoded_bytes())?;
            return error(libc::EIO);
        }
        // As on Linux, later syncs of that file succeed although its data is lost.
        if !fs::read(lost).is_ok_and(|lost| lost == name.as_encoded_bytes()) {
            fs::copy(path, &copy)?;
            fs::rename(copy, self.control.join("synced").join(name))?;
        }
        Ok(())
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        let turn = self.turn(path);
        if turn.strikes("failed_sync") {
            return error(libc::EIO);
        }
        let listed = |entry: fs::DirEntry| self.control.join("listed").join(entry.file_name());
        fs::read_dir(path)?.try_for_each(|entry| File::create(listed(entry?)).map(drop))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let _turn = self.turn(path);
        fs::remove_file(path)
    }
}
