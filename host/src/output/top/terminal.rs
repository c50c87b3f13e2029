//! Takes over the terminal, and gives it back.

use std::io;
use std::mem::ManuallyDrop;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyEvent, KeyEventKind};

use super::View;

/// What comes from the terminal.
#[derive(Clone, Copy, Debug)]
pub enum Input {
    /// A key was pressed.
    Key(KeyEvent),
    /// Its size changed.
    Resized,
    /// It is gone.
    Closed,
}

/// The terminal's alternate screen, in raw mode. Dropping this restores it, and so does a panic.
pub struct Terminal {
    /// Its own `drop` panics when the terminal is gone.
    screen: ManuallyDrop<DefaultTerminal>,
    colour: bool,
}

impl Terminal {
    /// Takes it over, and gives all its input to `deliver` until that answers `false`.
    pub fn open(mut deliver: impl FnMut(Input) -> bool + Send + 'static) -> io::Result<Self> {
        let screen = ratatui::try_init().inspect_err(|_| drop(ratatui::try_restore()))?;
        // A read cannot be interrupted, and after a hang-up may never return: no one joins this.
        std::thread::spawn(move || {
            loop {
                let input = match event::read() {
                    Ok(Event::Key(key)) if key.kind != KeyEventKind::Release => Input::Key(key),
                    Ok(Event::Resize(..)) => Input::Resized,
                    Ok(_) => continue,
                    Err(_) => Input::Closed,
                };
                if !deliver(input) || matches!(input, Input::Closed) {
                    return;
                }
            }
        });
        let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Ok(Self { screen: ManuallyDrop::new(screen), colour })
    }

    /// Shows `view`.
    pub fn draw(&mut self, view: &mut View) -> io::Result<()> {
        self.screen.draw(|frame| super::screen::draw(frame, view, self.colour)).map(drop)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.screen.show_cursor();
        let _ = ratatui::try_restore();
    }
}
