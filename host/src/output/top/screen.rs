//! Lays a view out on a terminal of any size, 80 by 24 included.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

use super::cells::{self, CHAIN_COLUMNS, CPU_COLUMNS, Cell, THREAD_COLUMNS, WORST_HEADS};
use super::view::{Focus, Page, Row, RowKind, View};
use crate::analysis::timeline::{CpuPulse, Pulse, ThreadPulse};
use crate::analysis::timing::Status;
use crate::stream::Loss;
use crate::text::inert;

const HEAD: Style = Style::new().fg(Color::Cyan).bold();
const ALARM: Style = Style::new().fg(Color::LightRed).bold();
const CALM: Style = Style::new().fg(Color::Green);
const NOTICE: Style = Style::new().fg(Color::Yellow);
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The width of one CPU's figures, with the space before the next.
const CPU_WIDTH: usize = 40;
/// From this width on, there is room for pids and longer names.
const WIDE: usize = 100;

pub fn draw(frame: &mut Frame<'_>, view: &mut View, colour: bool) {
    let rows = [Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1)];
    let [top, body, bottom] = Layout::vertical(rows).areas(frame.area());
    let keys = match view.page {
        Some(_) => "Esc back  ↑↓ scroll",
        None => "q quit  ↑↓ move  Tab other list  Enter open  p fold all  m messages  ? help",
    };
    let lines = match (&mut view.page, &view.pulse) {
        (Some(page), _) => text(page, body),
        (None, Some(_)) => lists(view, body),
        (None, None) => {
            vec![
                Line::default(),
                "Waiting for the first figures…".into(),
                notice(view, body.width.into()),
            ]
        }
    };
    frame.render_widget(Paragraph::new(lines), body);
    frame.render_widget(Paragraph::new(heading(view, top.width.into())), top);
    frame.render_widget(Line::from(keys).dim(), bottom);
    if !colour {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

/// The figures as a screen of 80 by 24 has them, as text to leave behind on the terminal.
pub fn still(view: &View) -> String {
    let area = Rect::new(0, 0, 80, 21);
    let lines = heading(view, area.width.into()).into_iter().chain(lists(view, area));
    let text: String = lines.map(|line| format!("{}\n", line.to_string().trim_end())).collect();
    format!("{}\n", text.trim_end())
}

/// `text` made inert, and padded or cut to `width`.
fn fit(text: &str, width: usize) -> String {
    let mut text = inert(text).into_owned();
    if text.width() > width {
        text = text.chars().take(width).collect();
        while text.width() >= width && text.pop().is_some() {}
        text.extend((width > 0).then_some('…'));
    }
    let padding = width.saturating_sub(text.width());
    text + &" ".repeat(padding)
}

fn heading(view: &View, width: usize) -> Vec<Line<'static>> {
    let (origin, empty) = (&view.origin, Pulse::default());
    let pulse = view.pulse.as_ref().unwrap_or(&empty);
    let state = view.pulse.as_ref().map_or(String::new(), |pulse| cells::state(pulse, origin));
    let name = fit(&origin.name, width.saturating_sub(state.width() + 17));
    let title =
        Line::from_iter([" dovetrace top ".bold(), name.into(), format!(" {state} ").into()]);
    let link = cells::link(origin).map_or(String::new(), |link| link + "   ");
    let loss_style = if pulse.loss == Loss::default() { Style::new() } else { ALARM };
    let link_style =
        if origin.link.is_some_and(|link| link.is_silent) { ALARM } else { Style::new() };
    let mut status = Line::from_iter([
        Span::styled(link, link_style),
        Span::styled(cells::loss(pulse), loss_style),
    ]);
    if let Some(capture) = &origin.capture {
        status += Span::raw(fit(&format!("   ● {capture}"), width.saturating_sub(status.width())));
    }
    vec![title.reversed(), status]
}

/// As much of it as fits in `room` lines. The messages have all.
fn verdict(pulse: &Pulse, width: usize, room: usize) -> Vec<Line<'static>> {
    let style = match pulse.verdict.status {
        Status::Trouble => ALARM,
        Status::Fine => CALM,
        Status::Unknown => NOTICE,
    };
    let text = cells::status(pulse) + &inert(&pulse.verdict.text);
    let mut lines: Vec<String> = textwrap::wrap(&text, width).into_iter().map(Into::into).collect();
    let last = lines.split_off((room - 1).min(lines.len())).join(" ");
    lines.push(last);
    lines.iter().map(|line| Line::styled(fit(line, width), style)).collect()
}

fn notice(view: &View, width: usize) -> Line<'static> {
    Line::styled(fit(view.notice().map_or("", String::as_str), width), NOTICE)
}

fn text(page: &mut Page, area: Rect) -> Vec<Line<'static>> {
    let text: String = page.text.lines().map(|line| format!("\n{}", inert(line))).collect();
    let lines = textwrap::wrap(&text, usize::from(area.width));
    page.scroll = page.scroll.min(lines.len().saturating_sub(area.height.into()));
    lines.into_iter().skip(page.scroll).map(|line| line.into_owned().into()).collect()
}

fn lists(view: &View, area: Rect) -> Vec<Line<'static>> {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let Some(pulse) = &view.pulse else { return Vec::new() };
    let mut lines = verdict(pulse, width, (height / 10).max(1));
    lines.extend(cpus(pulse, width, (height / 5).max(1)));
    lines.extend(chains(pulse, width, height / 8));
    let rows = view.rows();
    // Two heads, the gaps above them, and the notice.
    let room = height.saturating_sub(lines.len() + 5);
    let for_threads = rows.len().min(room - pulse.worst.len().min(room / 3)).max(1);
    let chosen = |focus, place| (view.focus == focus).then_some(place);

    lines.extend([Line::default(), thread_head(width)]);
    let line = |place: usize| thread(&rows[place], pulse.whole, width);
    lines.extend(scrolled(
        rows.len(),
        for_threads,
        view.thread,
        chosen(Focus::Threads, view.thread),
        line,
    ));
    if rows.is_empty() {
        lines.push("No real-time thread has been seen.".into());
    }

    let head = worst(WORST_HEADS.map(Into::into), Style::new(), width);
    lines.extend([Line::default(), head.style(HEAD)]);
    let line = |place: usize| {
        let style = if pulse.worst[place].incident.is_fault() { ALARM } else { Style::new() };
        worst(cells::worst(&pulse.worst[place]), style, width)
    };
    let for_worst = room.saturating_sub(for_threads);
    lines.extend(scrolled(
        pulse.worst.len(),
        for_worst,
        view.worst,
        chosen(Focus::Worst, view.worst),
        line,
    ));

    lines.resize(height.saturating_sub(1).max(lines.len()), Line::default());
    lines.push(notice(view, width));
    lines
}

/// The part of a list that holds `place`. Its last line says how much more there is.
fn scrolled(
    length: usize,
    room: usize,
    place: usize,
    chosen: Option<usize>,
    line: impl Fn(usize) -> Line<'static>,
) -> Vec<Line<'static>> {
    let shown = if length > room && room > 1 { room - 1 } else { room.min(length) };
    let first = (place + 1).saturating_sub(shown).min(length - shown);
    let marked = |at| if chosen == Some(at) { line(at).reversed() } else { line(at) };
    let mut lines: Vec<_> = (first..first + shown).map(marked).collect();
    if shown < room.min(length) {
        lines.push(Line::from(format!("  {}-{} of {length}", first + 1, first + shown)).dim());
    }
    lines
}

fn heads(columns: &[(&str, usize)]) -> String {
    columns.iter().map(|(head, width)| format!("{head:>width$} ")).collect()
}

fn figures(cells: &[Cell], columns: &[(&str, usize)]) -> Vec<Span<'static>> {
    let figure = |(cell, &(_, width)): (&Cell, &(&str, usize))| {
        let style = if cell.is_alarming() { ALARM } else { Style::new() };
        Span::styled(format!("{:>width$} ", cell.fitted(width)), style)
    };
    cells.iter().zip(columns).map(figure).collect()
}

/// The CPUs side by side; if there are too many for `room` lines, those with real-time work.
fn cpus(pulse: &Pulse, width: usize, room: usize) -> Vec<Line<'static>> {
    let across = (width / CPU_WIDTH).clamp(1, pulse.cpus.len().max(1));
    let mut cpus: Vec<_> = pulse.cpus.iter().collect();
    let left_out = cpus.len().saturating_sub(across * room);
    let work = |cpu: &CpuPulse| (cpu.out_of_band.unwrap_or(0.0), cpu.event_rate);
    cpus.sort_by(|a, b| work(b).partial_cmp(&work(a)).unwrap_or(std::cmp::Ordering::Equal));
    cpus.truncate(across * room);
    cpus.sort_by_key(|cpu| cpu.cpu);
    let head = heads(&CPU_COLUMNS);
    let gap = " ".repeat(CPU_WIDTH - head.len());
    let mut lines = vec![Line::styled((head + &gap).repeat(across), HEAD)];
    for row in cpus.chunks(across) {
        let spans = row.iter().map(|cpu| figures(&cells::cpu(cpu), &CPU_COLUMNS));
        lines.push(Line::from(spans.collect::<Vec<_>>().join(&Span::raw(gap.clone()))));
    }
    if left_out > 0 {
        lines.push(Line::from(format!("  and {left_out} quieter CPUs: c shows all")).dim());
    }
    lines
}

/// As many chains as fit in `room` lines, under a head.
fn chains(pulse: &Pulse, width: usize, room: usize) -> Vec<Line<'static>> {
    let (all, heads) = (pulse.chains.len(), heads(&CHAIN_COLUMNS));
    if all.min(room) == 0 {
        return Vec::new();
    }
    let name = |text: &str| fit(text, width.min(WIDE).saturating_sub(heads.len() + 1)) + " ";
    let head = if all > room { format!("CHAIN ({room} of {all})") } else { "CHAIN".into() };
    let mut lines = vec![Line::default(), Line::styled(name(&head) + &heads, HEAD)];
    for chain in pulse.chains.iter().take(room) {
        let figures = figures(&cells::chain(chain), &CHAIN_COLUMNS);
        lines.push(Line::from_iter([name(&chain.title()).into()].into_iter().chain(figures)));
    }
    lines
}

/// The columns that say who a thread is.
fn who(name: &str, pid: &str, width: usize) -> String {
    if width < WIDE { fit(name, 14) + " " } else { format!("{} {pid:>7} ", fit(name, 22)) }
}

fn thread_head(width: usize) -> Line<'static> {
    Line::styled(who("THREAD", "PID", width) + &heads(&THREAD_COLUMNS) + "LATENCY µs", HEAD)
}

fn thread(row: &Row<'_>, whole: bool, width: usize) -> Line<'static> {
    let (mark, style) = match row.kind {
        RowKind::Alone => ("", Style::new()),
        RowKind::Process { folded: true } => ("▸ ", Style::new().bold()),
        RowKind::Process { folded: false } => ("▾ ", Style::new().bold()),
        RowKind::Member => ("  ", Style::new()),
    };
    let who = who(&format!("{mark}{}", row.thread.name), &row.thread.pid.to_string(), width);
    let mut line = Line::from(Span::styled(who, style));
    line.extend(figures(&cells::thread(row.thread), &THREAD_COLUMNS));
    line.extend(sparkline(row.thread, whole, width.saturating_sub(line.width())));
    line
}

/// The whole history pressed into `width`, or its latest steps.
fn sparkline(thread: &ThreadPulse, whole: bool, width: usize) -> Vec<Span<'static>> {
    let (history, length) = (&thread.history, thread.history.len());
    let steps: Vec<Option<i64>> = if whole && length > width {
        let share =
            |column: usize| &history[column * length / width..(column + 1) * length / width];
        (0..width).map(|column| share(column).iter().copied().max().flatten()).collect()
    } else {
        let padding = std::iter::repeat_n(None, width.saturating_sub(length));
        padding.chain(history[length.saturating_sub(width)..].iter().copied()).collect()
    };
    let top =
        steps.iter().flatten().fold(thread.threshold_ns as f64, |top, &ns| top.max(ns as f64));
    let bar = |step: Option<i64>| {
        let Some(ns) = step else { return Span::raw(" ") };
        let level = ((ns as f64 / top * BARS.len() as f64) as usize).min(BARS.len() - 1);
        let late = Cell::Latency(step, thread.threshold_ns).is_alarming();
        Span::styled(BARS[level].to_string(), if late { ALARM } else { CALM })
    };
    steps.into_iter().map(bar).collect()
}

fn worst([length, thread, due, what]: [String; 4], style: Style, width: usize) -> Line<'static> {
    let rest = format!("  {} {due:>13}  {what}", fit(&thread, if width < WIDE { 14 } else { 22 }));
    let length = format!("{length:>11}");
    let rest = fit(&rest, width.saturating_sub(length.width()));
    Line::from_iter([Span::styled(length, style), rest.into()])
}
