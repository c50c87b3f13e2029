//! The screen, and the one queue that keys, signals and a live session all come through.

use std::sync::mpsc::{self, Receiver, SyncSender};

use anyhow::Context;
use signal_hook::consts::{SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::live::News;
use crate::output::top::{Input, Origin, Request, Terminal, View};

/// How many messages can wait.
const QUEUE: usize = 256;

pub enum Message {
    Input(Input),
    Request(Request),
    News(News),
}

pub struct Display {
    pub view: View,
    pub sender: SyncSender<Message>,
    /// Whether there is to be a screen at all.
    pub interactive: bool,
    terminal: Option<Terminal>,
    messages: Receiver<Message>,
}

impl Display {
    /// From here on, a signal that would end the process is a request to quit.
    pub fn new(origin: Origin, interactive: bool) -> anyhow::Result<Self> {
        let (sender, messages) = mpsc::sync_channel(QUEUE);
        // With SIGXFSZ caught, a write past the file size limit fails as on a full disk.
        let caught = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGXFSZ];
        let mut signals = Signals::new(caught.into_iter().chain(crate::cli::signals::hangup()))?;
        let to = sender.clone();
        std::thread::spawn(move || {
            for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
                let request = if signal == SIGUSR1 { Request::Window } else { Request::Quit };
                let _ = to.send(Message::Request(request));
            }
        });
        Ok(Self { view: View::new(origin), sender, interactive, terminal: None, messages })
    }

    /// Takes the terminal over.
    pub fn open(&mut self) -> anyhow::Result<()> {
        let to = self.sender.clone();
        let terminal = Terminal::open(move |input| to.send(Message::Input(input)).is_ok());
        self.terminal = Some(terminal.context("cannot use the terminal; try --plain")?);
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        self.terminal.is_some()
    }

    /// Gives the terminal back.
    pub fn close(&mut self) {
        self.terminal = None;
    }

    /// Serves the screen until the user asks for something, or the session has news.
    pub fn next(&mut self) -> Result<News, Request> {
        loop {
            let message = match self.messages.try_recv() {
                Ok(waiting) => waiting,
                Err(_) => self.draw_and_wait().ok_or(Request::Quit)?,
            };
            match message {
                Message::News(news) => return Ok(news),
                Message::Request(request) => return Err(request),
                Message::Input(_) if !self.is_open() => {}
                Message::Input(Input::Resized) => {}
                Message::Input(Input::Closed) => return Err(Request::Quit),
                Message::Input(Input::Key(key)) => self.view.press(key).map_or(Ok(()), Err)?,
            }
        }
    }

    /// Serves the screen until the user quits.
    pub fn browse(&mut self) {
        while !matches!(self.next(), Err(Request::Quit)) {}
        self.close();
    }

    fn draw_and_wait(&mut self) -> Option<Message> {
        if let Some(terminal) = &mut self.terminal {
            terminal.draw(&mut self.view).ok()?;
        }
        self.messages.recv().ok()
    }
}
