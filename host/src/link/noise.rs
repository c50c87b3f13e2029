//! The bytes on a link that are no frames: console text, prompts, and the signs of a wrong baud rate.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// How many of the latest bytes are kept to tell what is on the link.
const TAIL_SIZE: usize = 2048;

/// The lines of text in what stood between two frames.
pub fn console_lines(bytes: &[u8]) -> Vec<String> {
    // Among a damaged frame's bytes, eight printable ones and a newline are hardly chance. A few
    // of the frame's bytes may cling to the front, unless a kernel stamp shows where text starts.
    static TEXT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?:[ -~]{0,4}(?<stamp>\[ *\d+\.\d+\])[ -~\t]*|[ -~\t]{8,})\r*\n(?:[ -~\t]*\r*\n)*(?:[ -~]{2,} \z)?";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let runs = TEXT.captures_iter(bytes).filter_map(|found| {
        let run = found.get(0)?;
        Some(&bytes[found.name("stamp").unwrap_or(run).start()..run.end()])
    });
    let runs = if is_text(bytes) { vec![bytes] } else { runs.collect() };
    let lines = runs.into_iter().flat_map(|run| run.split(|&byte| byte == b'\n'));
    let lines = lines.map(|line| String::from_utf8_lossy(line.trim_ascii_end()).into_owned());
    lines.filter(|line| !line.is_empty()).collect()
}

/// Whether all of `bytes` is what a terminal would show, and too much to be a frame's stub.
pub fn is_text(bytes: &[u8]) -> bool {
    let is_shown = |c: char| !c.is_control() || "\t\r\n\x1b\x07\x08".contains(c);
    bytes.len() >= 4 && str::from_utf8(bytes).is_ok_and(|text| text.chars().all(is_shown))
}

/// What a terminal is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompt {
    /// A user's name.
    Login,
    /// A password.
    Password,
    /// A shell command.
    Shell,
    /// A boot loader's command.
    BootLoader,
}

/// The latest bytes on a link.
#[derive(Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend(&bytes[bytes.len().saturating_sub(TAIL_SIZE)..]);
        self.0.drain(..self.0.len().saturating_sub(TAIL_SIZE));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The prompt that the bytes end with. Kernel messages after it do not count.
    pub fn prompt(&self) -> Option<Prompt> {
        static KERNEL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\[ *\d+\.\d+\].*\n").expect("the pattern is valid"));
        let text = KERNEL.replace_all(&self.0, b"");
        let line = text.rsplit(|&byte| byte == b'\n').next().filter(|line| is_prompt_text(line))?;
        let line = String::from_utf8_lossy(&strip_ansi_escapes::strip(line)).to_lowercase();
        let line = line.trim();
        let is_loader = ["=>", "u-boot", "barebox", "grub>", "shell>"].map(|s| line.contains(s));
        match line.chars().last()? {
            // A boot loader shows a download's progress so.
            _ if line.ends_with("##") || line.starts_with("loading:") => None,
            '>' | '#' | '/' if is_loader.contains(&true) && !line.contains(":~") => {
                Some(Prompt::BootLoader)
            }
            _ if line.ends_with("login:") && !line.starts_with("last") => Some(Prompt::Login),
            _ if line.ends_with("password:") => Some(Prompt::Password),
            '#' | '$' => Some(Prompt::Shell),
            '>' | '%' if line.contains('@') => Some(Prompt::Shell),
            _ => None,
        }
    }

    /// Whether the bytes are mostly no text, as at a wrong baud rate.
    pub fn is_garbage(&self) -> bool {
        let is_text = |byte: &&u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        self.0.len() >= 8 && self.0.iter().filter(is_text).count() * 4 < self.0.len() * 3
    }

    /// The last line of text.
    pub fn last_line(&self) -> String {
        let line = self.0.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        String::from_utf8_lossy(line).chars().take(120).collect()
    }
}

fn is_prompt_text(line: &[u8]) -> bool {
    line.len() < 4 && line.is_ascii() && !line.contains(&0) || is_text(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_found_inside_a_damaged_frame() {
        let bytes = b"\x81\x92x=[   12.500] Oops: 0002\r\nPID\r\n\xf0\x03ab\n\x90";
        assert_eq!(console_lines(bytes), ["[   12.500] Oops: 0002", "PID"]);
        assert_eq!(console_lines(b"\x81\x92Kernel panic\r\n=> "), ["Kernel panic", "=>"]);
        assert_eq!(console_lines("µs\r\n\r\nno newline".as_bytes()), ["µs", "no newline"]);
    }

    #[test]
    fn prompts_are_told_apart() {
        for (bytes, prompt) in [
            (&b"Welcome\r\nrig login: "[..], Some(Prompt::Login)),
            (b"rig login: [    9.100] random: crng init done\r\n", Some(Prompt::Login)),
            (b"\r\nPassword: ", Some(Prompt::Password)),
            (b"\r\n\x1b[1mroot@rig\x1b[0m:~# \x1b[6n", Some(Prompt::Shell)),
            (b"\r\n# ", Some(Prompt::Shell)),
            (b"\r\nU-Boot# ", Some(Prompt::BootLoader)),
            (b"\r\nMX6Q U-Boot > ", Some(Prompt::BootLoader)),
            (b"\r\nbarebox@rig:/ ", Some(Prompt::BootLoader)),
            (b"\r\nroot@rig:~/u-boot# ", Some(Prompt::Shell)),
            (b"\r\nLoading: #", None),
            (b"\r\n\t ######", None),
            (b"Last login: Monday\r\n", None),
            (b"\x80\x00\xfe#", None),
        ] {
            assert_eq!(Tail(bytes.into()).prompt(), prompt, "{}", bytes.escape_ascii());
        }
    }
}
