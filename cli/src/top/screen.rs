//! The terminal while `top` has it.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::style::Print;
use crossterm::terminal::{
    self, Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{execute, queue};

use super::Look;

/// Dropping it leaves the terminal as it was.
pub struct Screen(());

impl Screen {
    pub fn open() -> Result<Screen> {
        terminal::enable_raw_mode()?;
        let screen = Screen(());
        execute!(io::stdout(), EnterAlternateScreen, Hide, DisableLineWrap)?;
        Ok(screen)
    }

    /// Returns whether to go on.
    pub fn show(&mut self, look: &Look, time: Duration) -> Result<bool> {
        let started = Instant::now();
        draw(look)?;
        while event::poll(time.saturating_sub(started.elapsed()))? {
            match event::read()? {
                Event::Resize(..) => draw(look)?,
                Event::Key(key) => match (key.code, key.modifiers) {
                    (KeyCode::Char('q') | KeyCode::Esc, _)
                    | (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Ok(false),
                    _ => {}
                },
                _ => {}
            }
        }
        Ok(true)
    }
}

fn draw(look: &Look) -> Result<()> {
    let ((width, height), mut text) = (terminal::size()?, Vec::new());
    look.write(width.into(), height.into(), &mut text)?;
    let last = height.saturating_sub(1);
    let mut frame = Vec::new();
    for (row, line) in (0..last).zip(str::from_utf8(&text)?.lines().chain(std::iter::repeat(""))) {
        queue!(frame, MoveTo(0, row), Clear(ClearType::UntilNewLine), Print(line))?;
    }
    queue!(frame, MoveTo(0, last), Clear(ClearType::UntilNewLine), Print("q quits"))?;
    io::stdout().write_all(&frame)?;
    Ok(io::stdout().flush()?)
}

impl Drop for Screen {
    fn drop(&mut self) {
        // A terminal that has gone needs no mending.
        let _ = execute!(io::stdout(), EnableLineWrap, Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}
