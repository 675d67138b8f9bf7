//! The executable on a pseudo-terminal, with an emulator that shows what a person would see.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{io, thread};

use crate::support::EXECUTABLE;

pub const LINES: u16 = 30;
pub const COLUMNS: u16 = 60;
pub const CTRL_C: &str = "\x03";

/// Takes far longer than any test may.
pub const ENDLESS: &str = "SELECT sum(n % 7) FROM generate_series(1, 10000000000000) s (n);";

pub struct Terminal {
    child: Child,
    keyboard: File,
    output: Receiver<Vec<u8>>,
    pub emulator: vt100::Parser,
    /// All that the program has written.
    pub written: Vec<u8>,
}

/// Starts in `home`, which is also where the history is kept.
pub fn command(home: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(EXECUTABLE);
    command.args(args).current_dir(home).env_clear();
    command.env("HOME", home).env("TERM", "xterm").env("PATH", "/usr/bin:/bin").env("PAGER", "");
    command
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let mut options = OpenOptions::new();
        let keyboard =
            options.read(true).write(true).custom_flags(libc::O_NOCTTY).open("/dev/ptmx");
        let (keyboard, flags) =
            (keyboard.unwrap(), libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC);
        let size = libc::winsize { ws_row: LINES, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the descriptor is open, `size` outlives the call, and the new descriptor is ours.
        let device = unsafe {
            assert_eq!(libc::unlockpt(keyboard.as_raw_fd()), 0);
            assert_eq!(libc::ioctl(keyboard.as_raw_fd(), libc::TIOCSWINSZ, &raw const size), 0);
            let device = libc::ioctl(keyboard.as_raw_fd(), libc::TIOCGPTPEER, flags);
            assert!(device >= 0);
            File::from_raw_fd(device)
        };
        command.stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap());
        // SAFETY: both calls may be made between fork and exec.
        unsafe {
            command.stderr(device).pre_exec(|| {
                let is_ours = libc::setsid() >= 0 && libc::ioctl(0, libc::TIOCSCTTY, 0) == 0;
                if is_ours { Ok(()) } else { Err(io::Error::last_os_error()) }
            });
        }
        let (child, mut screen) = (command.spawn().unwrap(), keyboard.try_clone().unwrap());
        let (sender, output) = mpsc::channel();
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut bytes) {
                _ = sender.send(bytes[..count].to_vec());
            }
        });
        let emulator = vt100::Parser::new(LINES, COLUMNS, 0);
        Self { child, keyboard, output, emulator, written: Vec::new() }
    }

    /// A shell that waits at its first prompt.
    pub fn shell(command: Command) -> Self {
        let mut terminal = Self::start(command);
        terminal.wait_for("shardlift> ");
        terminal
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn screen(&self) -> String {
        let lines = self.emulator.screen().rows(0, COLUMNS);
        lines.map(|line| line + "\n").collect::<String>().trim_end_matches('\n').to_owned()
    }

    /// Whether there was more to read.
    fn read(&mut self) -> bool {
        let bytes = self.output.recv_timeout(Duration::from_secs(120));
        assert!(bytes != Err(mpsc::RecvTimeoutError::Timeout), "stuck at\n{}", self.screen());
        bytes.iter().for_each(|bytes| self.emulator.process(bytes));
        bytes.map(|bytes| self.written.extend(bytes)).is_ok()
    }

    fn wait_until(&mut self, is_there: impl Fn(&str) -> bool) -> String {
        while !is_there(&self.screen()) {
            assert!(self.read(), "ended at\n{}", self.screen());
        }
        self.screen()
    }

    pub fn wait_for(&mut self, text: &str) -> String {
        self.wait_until(|screen| screen.contains(text))
    }

    /// Waits for an empty prompt below some other text, and gives what is above it.
    pub fn wait_for_prompt(&mut self) -> String {
        let is_prompt =
            |line: &str| ["shardlift> ", "shardlift*> ", "shardlift!> "].contains(&line);
        self.wait_until(|screen| screen.rsplit_once('\n').is_some_and(|(_, last)| is_prompt(last)))
    }

    /// A program may print its prompt before it hides what is typed.
    pub fn wait_until_echo_is_off(&self) {
        // SAFETY: any bytes are a `termios`, and the call only writes to this one.
        let echoes = || unsafe {
            let mut modes: libc::termios = std::mem::zeroed();
            assert_eq!(libc::tcgetattr(self.keyboard.as_raw_fd(), &raw mut modes), 0);
            modes.c_lflag & libc::ECHO != 0
        };
        let mut tries = (0..6000).inspect(|_| thread::sleep(Duration::from_millis(10)));
        assert!(tries.any(|_| !echoes()));
    }

    /// Clears the screen at a prompt, so that only what follows is seen.
    pub fn clear(&mut self) {
        self.press("\x0c");
        self.wait_until(|screen| !screen.contains('\n'));
    }

    /// Types on a clear screen, presses Enter, and gives the screen at the next prompt.
    pub fn enter(&mut self, keys: &str) -> String {
        self.clear();
        self.press(&format!("{keys}\r"));
        self.wait_for_prompt()
    }

    pub fn exit_status(&mut self) -> Option<i32> {
        while self.read() {}
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[track_caller]
pub fn assert_shows(screen: &str, text: &str) {
    assert!(screen.contains(text), "no {text:?} in\n{screen}");
}
