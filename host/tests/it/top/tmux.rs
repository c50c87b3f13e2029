//! A real terminal of 80 by 24, with a tmux server of its own.

use std::process::Command;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use tempfile::TempDir;

use crate::program::succeed;

const PATIENCE: Duration = Duration::from_secs(120);
/// Runs its arguments, then says how they ended and whether the line's settings are as before.
const SHELL: &str = r#"before=$(stty -g)
sh -c 'echo $$ > pid; exec "$@"' sh "$@"
status=$?
[ "$(stty -g)" = "$before" ] && line=restored || line=changed
echo "status $status, line $line"
exec sleep 600"#;

pub struct Terminal {
    dir: TempDir,
}

impl Terminal {
    /// Runs `dovetrace top` with these arguments, and these `NAME=VALUE` in its environment.
    pub fn top(environment: &[&str], args: &[&str]) -> Self {
        let terminal = Self { dir: tempfile::tempdir().unwrap() };
        let mut tmux = terminal.tmux();
        tmux.args(["new-session", "-d", "-x", "80", "-y", "24", "-c"]).arg(terminal.dir.path());
        tmux.args(["sh", "-c", SHELL, "sh", "env", "-u", "NO_COLOR"]).args(environment);
        succeed(tmux.args([env!("CARGO_BIN_EXE_dovetrace"), "top"]).args(args));
        terminal
    }

    fn tmux(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.dir.path().join("socket"));
        tmux
    }

    /// Gives tmux a command, and returns what it prints.
    pub fn command(&self, args: &[&str]) -> String {
        succeed(self.tmux().args(args))
    }

    pub fn press(&self, keys: &[&str]) {
        self.command(&[&["send-keys"], keys].concat());
    }

    /// Waits for a screen that `is_it`, and gives that.
    #[track_caller]
    pub fn wait_until(&self, is_it: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let screen = self.command(&["capture-pane", "-p"]);
            if is_it(&screen) {
                return screen;
            }
            assert!(start.elapsed() < PATIENCE, "the screen stays at:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Waits for a screen that holds all of `texts`, and gives that.
    #[track_caller]
    pub fn wait_for(&self, texts: &[&str]) -> String {
        self.wait_until(|screen| texts.iter().all(|text| screen.contains(text)))
    }

    /// Waits for the program to end with `status`, and checks that it left the terminal in order.
    #[track_caller]
    pub fn wait_for_exit(&self, status: i32) {
        let screen = self.wait_for(&[", line "]);
        assert!(screen.contains(&format!("status {status}, line restored")), "{screen}");
        assert_eq!(self.command(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
    }

    /// The process of `dovetrace`.
    pub fn pid(&self) -> Pid {
        let pid = std::fs::read_to_string(self.dir.path().join("pid")).unwrap();
        Pid::from_raw(pid.trim().parse().unwrap())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.tmux().arg("kill-server").output();
    }
}
