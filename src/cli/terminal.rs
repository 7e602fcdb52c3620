//! A terminal's habits: colour only where someone sees it, progress on long work, aligned tables.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

use tensorscope_core::job::Job;
use tensorscope_core::model::{Diagnostic, Model, Severity};
use tensorscope_core::tensor::text::escape_controls;

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();

const PROGRESS_DELAY: Duration = Duration::from_millis(400);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const MOST_DIAGNOSTICS_SHOWN: usize = 20;

/// Standard output, which names itself in its errors. Once its reader has gone, as `head` does, it drops what it is
/// given, so that the command still ends with its own status.
#[derive(Default)]
pub struct StandardOutput {
    is_closed: bool,
}

impl StandardOutput {
    fn attempt(&mut self, write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if self.is_closed {
            return Ok(());
        }
        match write() {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.is_closed = true,
            Err(error) => {
                return Err(io::Error::new(error.kind(), format!("cannot write to standard output: {error}")));
            }
            Ok(()) => {}
        }
        Ok(())
    }
}

impl Write for StandardOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|| io::stdout().write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(|| io::stdout().flush())
    }
}

pub fn shows_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn paint(stream: &impl IsTerminal, style: Style, text: &str) -> String {
    if shows_colour(stream) { format!("{style}{text}{style:#}") } else { text.to_owned() }
}

/// Our own `text`, styled for standard output.
pub fn styled(style: Style, text: &str) -> String {
    paint(&io::stdout(), style, text)
}

fn report(style: Style, label: &str, message: &str) {
    // If standard error is closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}: {}", paint(&io::stderr(), style, label), escape_controls(message));
}

pub fn error(message: &str) {
    report(BAD, "error", message);
}

pub fn warning(message: &str) {
    report(CAUTION, "warning", message);
}

pub fn note(message: &str) {
    report(BOLD, "note", message);
}

/// `model.pbtxt:3:7`, or the byte of a binary file.
fn place(model: &Model, diagnostic: &Diagnostic) -> String {
    match (diagnostic.offset, &model.source) {
        (Some(offset), Some(source)) => {
            let (line, column) = source.line_and_column(offset);
            format!("{}:{line}:{column}", model.name)
        }
        (Some(offset), None) => format!("{} at byte {offset}", model.name),
        (None, _) => model.name.clone(),
    }
}

/// Prints the model's diagnostics of one severity through `print`.
pub fn report_diagnostics(model: &Model, severity: Severity, print: fn(&str)) {
    let matching = model.diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity);
    for diagnostic in matching.take(MOST_DIAGNOSTICS_SHOWN) {
        print(&format!("{}: {}", place(model, diagnostic), diagnostic.message));
    }
    let hidden = model.diagnostics.count(severity).saturating_sub(MOST_DIAGNOSTICS_SHOWN);
    if hidden > 0 {
        print(&format!("{}: and {hidden} more", model.name));
    }
}

/// For commands that go on with what is left of a damaged file.
pub fn warn_of_damage(model: &Model) {
    if model.diagnostics.has_errors() {
        warning(&format!("{} is damaged; going on with what could be read", model.name));
        report_diagnostics(model, Severity::Error, warning);
    }
}

/// Runs `work`, and shows its progress on a terminal once it has taken a while.
pub fn with_progress<R>(work: impl FnOnce(&Job) -> R) -> R {
    let job = Job::default();
    if !io::stderr().is_terminal() {
        return work(&job);
    }
    let (done, waiting) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let watched = job.clone();
        scope.spawn(move || {
            let mut bar = None;
            let mut pause = PROGRESS_DELAY;
            while waiting.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let bar = bar.get_or_insert_with(new_bar);
                bar.set_message(escape_controls(&watched.stage()).into_owned());
                bar.set_position((watched.fraction() * 100.0) as u64);
                pause = PROGRESS_INTERVAL;
            }
            bar.inspect(ProgressBar::finish_and_clear);
        });
        let _ends_the_bar = done;
        work(&job)
    })
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos:>3}% {wide_msg}");
    ProgressBar::new(100).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// Prints a heading and indented, aligned rows; nothing if there are no rows. Cells are escaped.
pub fn table<const N: usize>(
    out: &mut dyn Write,
    heading: &str,
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    const WIDEST_COLUMN: usize = 48;
    let escaped = |row: [String; N]| row.map(|cell| escape_controls(&cell).into_owned());
    let rows: Vec<[String; N]> = rows.into_iter().map(escaped).collect();
    if rows.is_empty() {
        return Ok(());
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|column| width(column).min(WIDEST_COLUMN));
    writeln!(out, "\n{}", styled(BOLD, &escape_controls(heading)))?;
    for row in &rows {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
